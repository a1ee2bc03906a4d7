// Under a `ulimit` on memory, TensorFlow aborts or faults where it cannot allocate or start a
// thread.
#include <signal.h>
#include <unistd.h>

#include <string>

namespace {

const std::string* last_words = nullptr;

void SayAndExit(int) {
  [[maybe_unused]] const ssize_t written = write(2, last_words->data(), last_words->size());
  _exit(1);
}

}  // namespace

// For ctypes.
extern "C" void ZooSetLastWords(const char* line) {
  last_words = new std::string(line);
  for (int number : {SIGABRT, SIGSEGV}) signal(number, SayAndExit);
}
