// Solves one 2-D snapshot with Ceres, for comparison with Quell.
//
//     ceres DIR RANGE_SIGMA cholesky|cg THREADS TOLERANCE
//
// The model is Quell's without its outliers, which spares Ceres a loss function:
// a Gaussian prior on each node and a Gaussian term for each range. Jacobians are
// analytic, and the start is the priors' means. It prints JSON with the seconds
// that Solve took, which leave out reading the files and building the problem.

#include <ceres/ceres.h>

#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

using Point = std::array<double, 2>;

class Prior : public ceres::SizedCostFunction<2, 2> {
 public:
  Prior(Point mean, double sigma) : mean_(mean), weight_(1 / sigma) {}

  bool Evaluate(double const* const* x, double* residuals, double** jacobians) const override {
    residuals[0] = weight_ * (x[0][0] - mean_[0]);
    residuals[1] = weight_ * (x[0][1] - mean_[1]);
    if (jacobians && jacobians[0]) {
      jacobians[0][0] = jacobians[0][3] = weight_;
      jacobians[0][1] = jacobians[0][2] = 0;
    }
    return true;
  }

 private:
  Point mean_;
  double weight_;
};

class Range : public ceres::SizedCostFunction<1, 2, 2> {
 public:
  Range(double measured, double sigma) : measured_(measured), weight_(1 / sigma) {}

  bool Evaluate(double const* const* x, double* residuals, double** jacobians) const override {
    const double dx = x[0][0] - x[1][0], dy = x[0][1] - x[1][1];
    const double distance = std::sqrt(dx * dx + dy * dy) + 1e-12;
    residuals[0] = weight_ * (distance - measured_);
    for (int end = 0; jacobians && end < 2; end++) {
      if (jacobians[end]) {
        const double slope = (end == 0 ? weight_ : -weight_) / distance;
        jacobians[end][0] = slope * dx;
        jacobians[end][1] = slope * dy;
      }
    }
    return true;
  }

 private:
  double measured_, weight_;
};

// Returns the rows of a table that "quell generate network" wrote, less its header.
std::vector<std::vector<std::string>> ReadRows(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::vector<std::string>> rows;
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    std::istringstream cells(line);
    rows.emplace_back();
    for (std::string cell; std::getline(cells, cell, ',');) rows.back().push_back(cell);
  }
  return rows;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) {
    std::fprintf(stderr, "usage: ceres DIR RANGE_SIGMA cholesky|cg THREADS TOLERANCE\n");
    return 2;
  }
  const std::string dir = argv[1];
  const auto nodes = ReadRows(dir + "/nodes.csv");
  std::vector<Point> points(nodes.size());
  std::unordered_map<std::string, double*> byId;
  ceres::Problem problem;
  for (size_t i = 0; i < nodes.size(); i++) {
    points[i] = {std::stod(nodes[i][1]), std::stod(nodes[i][2])};
    byId[nodes[i][0]] = points[i].data();
    problem.AddResidualBlock(new Prior(points[i], std::stod(nodes[i][3])), nullptr, points[i].data());
  }
  for (const auto& row : ReadRows(dir + "/ranges.csv")) {
    problem.AddResidualBlock(new Range(std::stod(row[3]), std::stod(argv[2])), nullptr, byId.at(row[1]), byId.at(row[2]));
  }

  ceres::Solver::Options options;
  options.linear_solver_type = std::string(argv[3]) == "cg" ? ceres::CGNR : ceres::SPARSE_NORMAL_CHOLESKY;
  options.num_threads = std::stoi(argv[4]);
  options.function_tolerance = std::stod(argv[5]);
  options.logging_type = ceres::SILENT;
  ceres::Solver::Summary summary;
  const auto began = std::chrono::steady_clock::now();
  ceres::Solve(options, &problem, &summary);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - began;
  if (!summary.IsSolutionUsable()) {
    std::fprintf(stderr, "%s\n", summary.message.c_str());
    return 1;
  }

  const auto truth = ReadRows(dir + "/truth.csv");
  double squares = 0;
  for (const auto& row : truth) {
    const double* p = byId.at(row[1]);
    squares += std::pow(p[0] - std::stod(row[2]), 2) + std::pow(p[1] - std::stod(row[3]), 2);
  }
  std::printf("{\"seconds\": %.6f, \"iterations\": %zu, \"score\": {\"rmse\": %.6f}}\n", seconds.count(),
              summary.iterations.size() - 1, std::sqrt(squares / truth.size()));
}
