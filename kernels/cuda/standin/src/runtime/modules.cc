// Kernels, modules and launches. A fatbin is only checked for code that the card
// could run: what runs is the same source, compiled for the host.
#include <dlfcn.h>
#include <elf.h>

#include <fstream>
#include <sstream>

#include "runtime.h"

namespace {

struct Source {
  Image image;
  std::vector<machine::Kernel> kernels;
};
std::map<std::string, Source> sources;  // by path; loaded for good
Source* loading;
std::map<std::string, Code> catalogue;

struct Module : Object {
  std::map<std::string, Handle> functions;
};

struct Function : Object {
  Code code;
  unsigned max_shared = DEFAULT_SHARED;
  bool opted_in = false;
};

// Finds the __shared__ variables, which are the function-local statics without a value.
void survey(Image& image) {
  Dl_info info;
  dladdr((void*)loading->kernels[0].entry, &info);
  uintptr_t base = uintptr_t(info.dli_fbase);
  std::stringstream contents;
  contents << std::ifstream(image.path, std::ios::binary).rdbuf();
  const std::string file = contents.str();
  auto& header = *(const Elf64_Ehdr*)file.data();
  auto sections = (const Elf64_Shdr*)&file[header.e_shoff];
  image.begin = image.end = image.shared_begin = image.shared_end = base;
  image.variables.resize(1);
  for (auto section = sections; section < sections + header.e_shnum; section++) {
    if (section->sh_flags & SHF_ALLOC) image.end = std::max(image.end, base + section->sh_addr + section->sh_size);
    if (section->sh_type != SHT_SYMTAB) continue;
    auto symbols = (const Elf64_Sym*)&file[section->sh_offset];
    for (auto symbol = symbols; symbol < symbols + section->sh_size / sizeof *symbols; symbol++) {
      const char* name = &file[sections[section->sh_link].sh_offset + symbol->st_name];
      if (strncmp(name, "_ZZ", 3) == 0 && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT &&
          sections[symbol->st_shndx].sh_type == SHT_NOBITS)
        image.variables.push_back({base + symbol->st_value, base + symbol->st_value + symbol->st_size});
    }
  }
  if (image.variables.size() == 1) return;
  std::sort(image.variables.begin(), image.variables.end(), [](auto& a, auto& b) { return a.begin < b.begin; });
  image.shared_begin = image.variables[1].begin, image.shared_end = image.variables.back().end;
  image.variable_at.resize(image.shared_end - image.shared_begin + 256);  // so that an overrun of the last is named as one
  for (size_t i = 1; i < image.variables.size(); i++)
    std::fill_n(&image.variable_at[image.variables[i].begin - image.shared_begin],
                image.variables[i].end - image.variables[i].begin, i);
}

template <class T>
T read(const char* bytes) {
  T value;
  return memcpy(&value, bytes, sizeof value), value;
}

void check_fatbin(const char* fatbin) {
  constexpr int PTX = 1, MACHINE_CODE = 2, TOOLKIT = 12090;
  if (uintptr_t(fatbin) % 8 || strncmp(fatbin, "\x50\xed\x55\xba", 4)) FAIL(INVALID_IMAGE, "the image is not an aligned fatbin");
  if (card.driver / 1000 < TOOLKIT / 1000) FAIL(INVALID_IMAGE, "the fatbin is from a later major version of CUDA");
  bool portable = false;
  const char* entry = fatbin + read<uint16_t>(fatbin + 6);
  for (const char* end = entry + read<uint64_t>(fatbin + 8); entry < end;
       entry += read<uint32_t>(entry + 4) + read<uint64_t>(entry + 8)) {
    int kind = read<uint16_t>(entry), arch = read<uint32_t>(entry + 28);
    if (kind == MACHINE_CODE && arch / 10 == card.major && arch % 10 <= card.minor) return;
    portable |= kind == PTX && arch * 10 <= card.arch();
  }
  if (!portable) FAIL(NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device");
  if (card.driver < TOOLKIT) FAIL(UNSUPPORTED_PTX_VERSION, "the provided PTX was compiled with an unsupported toolchain");
}

}  // namespace

void machine::declare(const Kernel& kernel) { loading->kernels.push_back(kernel); }

void load_kernels(const std::string& paths) {
  // The kernels link against nothing, and find this library's functions in the global scope.
  dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  catalogue.clear();
  std::istringstream lines(paths);
  for (std::string path; getline(lines, path);) {
    if (path.empty()) continue;
    Source& source = sources[path];
    if (source.image.path.empty()) {
      loading = &source;
      if (!dlopen(path.c_str(), RTLD_NOW)) FAIL(INVALID_IMAGE, "%s", dlerror());
      source.image.path = path;
      if (!source.kernels.empty()) survey(source.image);
    }
    for (auto& kernel : source.kernels)
      if (!catalogue.insert({kernel.name, Code{kernel, &source.image}}).second)
        FAIL(INVALID_IMAGE, "two kernels are named %s", kernel.name);
  }
}

Launch prepare(Handle handle, Dim grid, Dim block, unsigned shared, void** params, void** extra) {
  auto function = find<Function>(handle);
  const Code& code = function->code;
  if (!grid.count() || grid.x >> 31 || grid.y >> 16 || grid.z >> 16)
    FAIL(INVALID_VALUE, "kernel %s cannot have a grid of %u x %u x %u", code.name, grid.x, grid.y, grid.z);
  int most = std::min(code.max_threads, MAX_THREADS);
  if (!block.count() || std::max(block.x, block.y) > MAX_THREADS || block.z > 64 || block.count() > size_t(most))
    FAIL(INVALID_VALUE, "kernel %s, bounded to %d threads, cannot have a block of %u x %u x %u", code.name, most, block.x,
         block.y, block.z);
  if (shared > function->max_shared)
    FAIL(INVALID_VALUE, "kernel %s asks for %u bytes of shared memory and is allowed %u", code.name, shared,
         function->max_shared);
  if (!params || extra) FAIL(INVALID_VALUE, "the stand-in takes parameters only through kernelParams");
  auto bytes = static_cast<const char*>(params[0]);
  unsigned max_static = function->opted_in ? card.shared - function->max_shared : DEFAULT_SHARED - shared;
  return {code, grid, block, shared, max_static, {bytes, bytes + code.params_size}};
}

EXPORT Result cuModuleLoadData(Handle* module, const char* fatbin) {
  return call([&] { context(), check_fatbin(fatbin), *module = publish(std::make_shared<Module>()); });
}

EXPORT Result cuModuleUnload(Handle module) {
  return call([&] {
    finish_all();
    for (auto& [name, function] : find<Module>(module)->functions) objects.erase(function);
    objects.erase(module);
  });
}

EXPORT Result cuModuleGetFunction(Handle* handle, Handle module, const char* name) {
  return call([&] {
    auto& functions = find<Module>(module)->functions;
    if (!catalogue.contains(name)) FAIL(NOT_FOUND, "there is no kernel %s", name);
    if (!functions.contains(name)) {
      auto function = std::make_shared<Function>();
      function->code = catalogue[name];
      functions[name] = publish(function);
    }
    *handle = functions[name];
  });
}

EXPORT Result cuFuncSetAttribute(Handle handle, int attribute, int value) {
  return call([&] {
    auto function = find<Function>(handle);
    if (attribute != 8) FAIL(INVALID_VALUE, "the stand-in lacks function attribute %d", attribute);
    if (value < 0 || value > card.shared)
      FAIL(INVALID_VALUE, "kernel %s cannot have %d bytes of shared memory; the card has %d", function->code.name, value,
           card.shared);
    function->max_shared = value;
    function->opted_in = true;
  });
}

EXPORT Result cuFuncGetParamInfo(Handle function, size_t index, size_t* offset, size_t* size) {
  return call([&] {
    require_driver(12040);
    if (index != 0) FAIL(INVALID_VALUE, "a kernel has one parameter");
    *offset = 0, *size = find<Function>(function)->code.params_size;
  });
}

EXPORT Result cuLaunchKernel(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                             unsigned shared, Handle stream, void** params, void** extra) {
  return call([&] {
    enqueue(stream, [launch = prepare(function, {gx, gy, gz}, {bx, by, bz}, shared, params, extra)] { run(launch); });
  });
}
