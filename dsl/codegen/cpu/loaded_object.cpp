// The image has the code and constants first, then a link for each symbol, and then, on pages of
// their own, the sections that are written. A link is the symbol's address and a jump to it, for
// what lies too far away for 32 bits.
#include "dsl/codegen/cpu/loaded_object.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <vector>

#include "runtime/text.h"

namespace heddle::codegen {
namespace {

struct Link {
  char* address = nullptr;
  std::array<uint8_t, 8> jump{0xFF, 0x25, 0xF2, 0xFF, 0xFF, 0xFF};  // jmp *-14(%rip)
};

template <typename... Parts>
[[noreturn]] void cannot_load(const Parts&... parts) {
  fail(HEDDLE_ERROR_INTERNAL, "cannot load a kernel for the CPU: ", parts...);
}

template <typename Record>
std::vector<Record> records(const std::string& file, size_t offset, size_t bytes) {
  if (offset + bytes > file.size()) cannot_load("its object file is cut short");
  std::vector<Record> all(bytes / sizeof(Record));
  if (bytes > 0) std::memcpy(all.data(), file.data() + offset, bytes);
  return all;
}

size_t rounded_up(size_t bytes, size_t unit) {
  return unit > 1 ? (bytes + unit - 1) / unit * unit : bytes;
}

template <typename Value>
void put(char* place, int64_t value) {
  const auto narrow = static_cast<Value>(value);
  if (narrow != value) cannot_load("a symbol is out of reach");
  std::memcpy(place, &narrow, sizeof narrow);
}

void relocate(char* place, const Elf64_Rela& relocation, const Link& link) {
  const auto from_here = [&](const void* target) {
    return static_cast<const char*>(target) - place + relocation.r_addend;
  };
  switch (const auto kind = ELF64_R_TYPE(relocation.r_info)) {
    case R_X86_64_64:
      return put<int64_t>(place, reinterpret_cast<intptr_t>(link.address) + relocation.r_addend);
    case R_X86_64_PC32: return put<int32_t>(place, from_here(link.address));
    case R_X86_64_PC64: return put<int64_t>(place, from_here(link.address));
    case R_X86_64_PLT32: return put<int32_t>(place, from_here(link.jump.data()));
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX: return put<int32_t>(place, from_here(&link));
    default: cannot_load("it has a relocation of kind ", kind);
  }
}

}  // namespace

LoadedObject::LoadedObject(const std::string& file,
                           const std::function<void*(const std::string&)>& outside) {
  const Elf64_Ehdr header = records<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr))[0];
  if (header.e_machine != EM_X86_64) cannot_load("it is not for x86-64");
  const auto sections =
      records<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  std::vector<Elf64_Sym> symbols;
  const char* names = nullptr;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_SYMTAB) continue;
    symbols = records<Elf64_Sym>(file, section.sh_offset, section.sh_size);
    names = file.data() + sections.at(section.sh_link).sh_offset;
  }

  std::vector<size_t> offsets(sections.size());
  size_t bytes = 0;
  const auto lay_out = [&](uint64_t flags) {
    for (size_t i = 0; i < sections.size(); ++i) {
      if ((sections[i].sh_flags & (SHF_ALLOC | SHF_WRITE)) != flags) continue;
      offsets[i] = rounded_up(bytes, sections[i].sh_addralign);
      bytes = offsets[i] + sections[i].sh_size;
    }
  };
  lay_out(SHF_ALLOC);
  const size_t links_at = rounded_up(bytes, sizeof(Link));
  const size_t code_bytes = bytes =
      rounded_up(links_at + symbols.size() * sizeof(Link), sysconf(_SC_PAGESIZE));
  lay_out(SHF_ALLOC | SHF_WRITE);

  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) cannot_load("out of memory");
  memory_.reset(static_cast<char*>(pages), [bytes](char* start) { munmap(start, bytes); });
  char* const image = memory_.get();
  for (size_t i = 0; i < sections.size(); ++i) {
    if ((sections[i].sh_flags & SHF_ALLOC) != 0 && sections[i].sh_type != SHT_NOBITS)
      file.copy(image + offsets[i], sections[i].sh_size, sections[i].sh_offset);
  }

  auto* const links = reinterpret_cast<Link*>(image + links_at);
  for (size_t i = 1; i < symbols.size(); ++i) {
    const std::string name = names + symbols[i].st_name;
    Link& link = *new (links + i) Link;
    if (symbols[i].st_shndx == SHN_UNDEF) {
      link.address = static_cast<char*>(outside(name));
      if (link.address == nullptr) cannot_load("it calls ", name, ", which is not defined");
    } else if (symbols[i].st_shndx < sections.size()) {
      defined_[name] = link.address = image + offsets[symbols[i].st_shndx] + symbols[i].st_value;
    }
  }
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA || (sections.at(section.sh_info).sh_flags & SHF_ALLOC) == 0)
      continue;
    for (const auto& each : records<Elf64_Rela>(file, section.sh_offset, section.sh_size))
      relocate(image + offsets[section.sh_info] + each.r_offset, each,
               links[ELF64_R_SYM(each.r_info)]);
  }
  if (mprotect(image, code_bytes, PROT_READ | PROT_EXEC) != 0)
    cannot_load("the system lets no new code run");
}

}  // namespace heddle::codegen
