#include "src/isolation/call_table.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>

#include "src/isolation/shortcut.h"
#include "src/isolation/thread.h"

namespace samebits::isolation {
namespace {

constexpr int kNo = CallForm::kNone;
constexpr std::size_t kUpperHalf = 4;  // of an argument, on a little-endian processor
// Calls that the headers of older kernels do not name. Their numbers are the same on every processor.
constexpr long kIoUringSetup = 425;
constexpr long kOpenat2 = 437;
constexpr long kFaccessat2 = 439;
constexpr long kFchmodat2 = 452;
// Calls from setxattrat on are newer than this table. Some of them name files, so all fail with ENOSYS, as on an older
// kernel.
constexpr std::uint32_t kFirstUnknownCall = 463;

constexpr CallForm kCallForms[] = {
    {SYS_openat, Purpose::open, 0, 1, 2},
    {SYS_newfstatat, Purpose::stat, 0, 1, 3},
    {SYS_statx, Purpose::look, 0, 1, 2},
    {SYS_faccessat, Purpose::look, 0, 1},
    {kFaccessat2, Purpose::look, 0, 1, 3},
    {SYS_statfs, Purpose::look, kNo, 0},
    {SYS_chdir, Purpose::look, kNo, 0},
    {SYS_execve, Purpose::look, kNo, 0},
    {SYS_execveat, Purpose::look, 0, 1, 4},
    {SYS_getxattr, Purpose::look, kNo, 0},
    {SYS_lgetxattr, Purpose::look, kNo, 0, kNo, LastLink::keep},
    {SYS_listxattr, Purpose::look, kNo, 0},
    {SYS_llistxattr, Purpose::look, kNo, 0, kNo, LastLink::keep},
    {SYS_inotify_add_watch, Purpose::look, kNo, 1},
    {SYS_truncate, Purpose::truncate, kNo, 0},
    {SYS_fchmod, Purpose::set_attributes, 0},
    {SYS_fchown, Purpose::set_attributes, 0},
    {SYS_fsetxattr, Purpose::set_attributes, 0},
    {SYS_fremovexattr, Purpose::set_attributes, 0},
    {SYS_fchmodat, Purpose::set_attributes, 0, 1},
    {kFchmodat2, Purpose::set_attributes, 0, 1, 3},
    {SYS_fchownat, Purpose::set_attributes, 0, 1, 4},
    {SYS_utimensat, Purpose::set_attributes, 0, 1, 3},
    {SYS_setxattr, Purpose::set_attributes, kNo, 0},
    {SYS_lsetxattr, Purpose::set_attributes, kNo, 0, kNo, LastLink::keep},
    {SYS_removexattr, Purpose::set_attributes, kNo, 0},
    {SYS_lremovexattr, Purpose::set_attributes, kNo, 0, kNo, LastLink::keep},
    {SYS_mkdirat, Purpose::make_folder, 0, 1},
    {SYS_mknodat, Purpose::make_other, 0, 1},
    {SYS_symlinkat, Purpose::make_other, 1, 2},
    {SYS_unlinkat, Purpose::remove, 0, 1, 2},
    {SYS_renameat, Purpose::rename, 0, 1},
    {SYS_renameat2, Purpose::rename, 0, 1, 4},
    {SYS_linkat, Purpose::link, 0, 1, 4},
    {SYS_readlinkat, Purpose::read_link, 0, 1},
    {SYS_getcwd, Purpose::working_folder},
    {SYS_getdents64, Purpose::list},
    {SYS_bind, Purpose::bind},
    {SYS_connect, Purpose::connect},
#ifdef SYS_open  // newer processors have only the forms above
    {SYS_open, Purpose::open, kNo, 0, 1},
    {SYS_creat, Purpose::open, kNo, 0},
    {SYS_stat, Purpose::stat, kNo, 0},
    {SYS_lstat, Purpose::stat, kNo, 0, kNo, LastLink::keep},
    {SYS_access, Purpose::look, kNo, 0},
    {SYS_chmod, Purpose::set_attributes, kNo, 0},
    {SYS_chown, Purpose::set_attributes, kNo, 0},
    {SYS_lchown, Purpose::set_attributes, kNo, 0, kNo, LastLink::keep},
    {SYS_utime, Purpose::set_attributes, kNo, 0},
    {SYS_utimes, Purpose::set_attributes, kNo, 0},
    {SYS_futimesat, Purpose::set_attributes, 0, 1},
    {SYS_mkdir, Purpose::make_folder, kNo, 0},
    {SYS_mknod, Purpose::make_other, kNo, 0},
    {SYS_symlink, Purpose::make_other, kNo, 1},
    {SYS_unlink, Purpose::remove, kNo, 0},
    {SYS_rmdir, Purpose::remove_folder, kNo, 0},
    {SYS_rename, Purpose::rename, kNo, 0},
    {SYS_link, Purpose::link, kNo, 0},
    {SYS_readlink, Purpose::read_link, kNo, 0},
#endif
};

// These could open files without the tracer seeing it, so they fail with ENOSYS. Programs fall back to the calls above,
// since many containers forbid these too.
constexpr long kRefusedCalls[] = {kOpenat2, kIoUringSetup, SYS_open_by_handle_at};

class Filter {
 public:
  void load(std::size_t offset) { code_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<__u32>(offset))); }
  void answer(std::uint32_t action) { code_.push_back(BPF_STMT(BPF_RET | BPF_K, action)); }
  // Skips `if_true` or `if_false` instructions, by how the loaded word compares with `value`.
  void branch(std::uint16_t test, long value, std::uint8_t if_true, std::uint8_t if_false) {
    code_.push_back({static_cast<__u16>(BPF_JMP | test | BPF_K), if_true, if_false, static_cast<__u32>(value)});
  }
  void answer_if(std::uint16_t test, long value, std::uint32_t action) {
    branch(test, value, 0, 1);
    answer(action);
  }

  bool install() {
    const sock_fprog program{static_cast<unsigned short>(code_.size()), code_.data()};
    // Without the flag, older kernels slow the whole program down with a mitigation that is meant for sandboxes.
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) == 0 ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  }

 private:
  std::vector<sock_filter> code_;
};

}  // namespace

const CallForm* form_of(long number) {
  const CallForm* form = std::ranges::find(kCallForms, number, &CallForm::number);
  return form == std::end(kCallForms) ? nullptr : form;
}

bool stop_at_file_calls() {
  Filter filter;
  filter.load(offsetof(seccomp_data, arch));
  filter.branch(BPF_JEQ, native_architecture(), 1, 0);
  filter.answer(SECCOMP_RET_KILL_PROCESS);
  filter.load(offsetof(seccomp_data, nr));
  filter.answer_if(BPF_JGE, kFirstUnknownCall, SECCOMP_RET_ERRNO | ENOSYS);
  for (const long number : kRefusedCalls) filter.answer_if(BPF_JEQ, number, SECCOMP_RET_ERRNO | ENOSYS);
  filter.branch(BPF_JEQ, SYS_getcwd, 0, 4);
  filter.load(offsetof(seccomp_data, args[1]) + kUpperHalf);
  filter.answer_if(BPF_JEQ, kShortcutTag, SECCOMP_RET_ALLOW);
  filter.answer(SECCOMP_RET_TRACE);

  for (const CallForm& form : kCallForms) {
    if (form.number != SYS_newfstatat && form.number != SYS_openat) {
      filter.answer_if(BPF_JEQ, form.number, SECCOMP_RET_TRACE);
    }
  }

  // The C library's fstat is newfstatat with an empty path. It is frequent, and names no file.
  filter.branch(BPF_JEQ, SYS_newfstatat, 0, 4);
  filter.load(offsetof(seccomp_data, args[3]));
  filter.answer_if(BPF_JSET, AT_EMPTY_PATH, SECCOMP_RET_ALLOW);
  filter.branch(BPF_JGE, 0, 5, 5);  // jump to the test for the shortcut's tag

  filter.branch(BPF_JEQ, SYS_openat, 1, 0);
  filter.answer(SECCOMP_RET_ALLOW);
  filter.load(offsetof(seccomp_data, args[2]));
  filter.answer_if(BPF_JSET, kWritingFlags, SECCOMP_RET_TRACE);

  filter.load(offsetof(seccomp_data, args[0]) + kUpperHalf);
  filter.answer_if(BPF_JEQ, kShortcutTag, SECCOMP_RET_ALLOW);
  filter.answer(SECCOMP_RET_TRACE);
  return filter.install();
}

}  // namespace samebits::isolation
