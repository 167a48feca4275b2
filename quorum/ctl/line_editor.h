#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "quorum/ctl/arguments.h"

struct editline;
struct history;

namespace qfs::ctl {

// Splits a line as a Unix shell does, with quotes and backslashes but without expansions.
Expected<Words> split_words(const std::string& line);

// Reads lines from the terminal, with history and completion.
class LineEditor {
 public:
  enum class Input : uint8_t { kByte, kInterrupt, kEnd };

  struct Hooks {
    std::function<Input(char& byte)> read;
    // What the last of the words might become. A candidate that ends in '/' can be continued.
    std::function<Words(const Words& typed)> complete;
  };

  // The history is kept in `history_file` unless that is empty.
  LineEditor(Hooks hooks, std::string history_file);
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  // Nothing at the end of the input; an empty line after an interrupt.
  std::optional<std::string> read_line(std::string prompt);
  void remember(const std::string& line);
  Words remembered();

  // Prints above the line that is being typed.
  void print_above(const std::function<void()>& print_lines);

 private:
  static LineEditor& of(editline* editor);
  int read_character(wchar_t* character);
  unsigned char complete();

  Hooks hooks_;
  std::string history_file_;
  std::string prompt_;
  editline* editor_;
  struct history* history_;
  bool reading_ = false;
  bool interrupted_ = false;
};

}  // namespace qfs::ctl
