// Graphs of launches, run in orders that respect the declared edges and nothing else.
#include <numeric>
#include <random>

#include "runtime.h"

namespace {

struct Step {
  Handle function;
  Launch launch;
  std::set<size_t> after;
};

struct Graph : Object {
  std::vector<Step> steps;
  std::vector<Handle> nodes;
};

struct Node : Object {
  Handle graph;
  size_t index;
};

struct Executable : Object {
  std::vector<Step> steps;
  unsigned launches = 0;
};

struct KernelNodeParams {
  Handle function;
  Dim grid, block;
  unsigned shared;
  void **params, **extra;
};

struct EdgeData {
  unsigned char from_port, to_port, type, reserved[5];
};

size_t index_in(Handle graph, Handle handle) {
  auto node = find<Node>(handle);
  if (node->graph != graph) FAIL(INVALID_VALUE, "the node is in another graph");
  return node->index;
}

void join(Step& step, size_t before) {
  if (!step.after.insert(before).second) FAIL(INVALID_VALUE, "the edge to %s is there already", step.launch.code.name);
}

// Takes the steps one by one, each after only what it depends on. Even launches
// take the last step first; odd ones take them in a shuffled order.
std::vector<size_t> schedule(const std::vector<Step>& steps, unsigned launch) {
  std::vector<size_t> wanted(steps.size()), order;
  std::iota(wanted.rbegin(), wanted.rend(), 0);
  if (launch % 2) std::shuffle(wanted.begin(), wanted.end(), std::mt19937(launch));
  enum State { NEW, OPEN, DONE };
  std::vector<State> states(steps.size());
  std::function<void(size_t)> visit = [&](size_t i) {
    if (states[i] == OPEN) FAIL(INVALID_VALUE, "the graph has a cycle");
    if (states[i] == DONE) return;
    states[i] = OPEN;
    std::for_each(steps[i].after.rbegin(), steps[i].after.rend(), std::ref(visit));
    states[i] = DONE;
    order.push_back(i);
  };
  for (size_t i : wanted) visit(i);
  return order;
}

}  // namespace

EXPORT Result cuGraphCreate(Handle* graph, unsigned) {
  return call([&] { *graph = publish(std::make_shared<Graph>()); });
}

EXPORT Result cuGraphDestroy(Handle graph) {
  return call([&] {
    for (Handle node : find<Graph>(graph)->nodes) objects.erase(node);
    objects.erase(graph);
  });
}

EXPORT Result cuGraphAddKernelNode_v2(Handle* added, Handle handle, const Handle* after, size_t count,
                                      const KernelNodeParams* p) {
  return call([&] {
    auto graph = find<Graph>(handle);
    Step step{p->function, prepare(p->function, p->grid, p->block, p->shared, p->params, p->extra), {}};
    for (size_t i = 0; i < count; i++) join(step, index_in(handle, after[i]));
    auto node = std::make_shared<Node>();
    node->graph = handle, node->index = graph->steps.size();
    graph->steps.push_back(std::move(step));
    graph->nodes.push_back(*added = publish(node));
  });
}

EXPORT Result cuGraphAddDependencies_v2(Handle graph, const Handle* from, const Handle* to, const EdgeData* edges,
                                        size_t count) {
  return call([&] {
    require_driver(12030);
    for (size_t i = 0; i < count; i++) {
      bool programmatic = edges && edges[i].type == 1;
      if (edges && (edges[i].from_port != programmatic || edges[i].to_port)) FAIL(INVALID_VALUE, "the edge has a wrong port");
      if (programmatic && card.major < 9) FAIL(NOT_SUPPORTED, "a programmatic edge needs compute capability 9.0");
      // KERNEL begins with griddepcontrol.wait, which makes this an edge like any other.
      join(find<Graph>(graph)->steps[index_in(graph, to[i])], index_in(graph, from[i]));
    }
  });
}

EXPORT Result cuGraphInstantiateWithFlags(Handle* handle, Handle graph, unsigned long long) {
  return call([&] {
    auto executable = std::make_shared<Executable>();
    executable->steps = find<Graph>(graph)->steps;
    schedule(executable->steps, 0);
    *handle = publish(executable);
  });
}

EXPORT Result cuGraphExecDestroy(Handle executable) { return destroy<Executable>(executable); }

EXPORT Result cuGraphLaunch(Handle handle, Handle stream) {
  return call([&] {
    auto executable = find<Executable>(handle);
    for (Step& step : executable->steps)
      if (!objects.contains(step.function)) FAIL(INVALID_HANDLE, "the module of %s is unloaded", step.launch.code.name);
    enqueue(stream, [executable, order = schedule(executable->steps, executable->launches++)] {
      for (size_t i : order) run(executable->steps[i].launch);
    });
  });
}
