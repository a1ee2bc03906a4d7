#include "zoo/ops/core/xdl.h"

#include <algorithm>
#include <unordered_map>

#include "zoo/ops/core/cells.h"
#include "zoo/ops/core/records.h"

namespace zoo {
namespace {

// The cells of the wanted columns in one line.
class XdlCells {
 public:
  explicit XdlCells(const std::vector<Field>& fields) {
    for (const Field& field : fields) {
      cell_of.push_back(numbers_.try_emplace(field.column, numbers_.size()).first->second);
    }
  }

  void Read(const std::vector<std::string_view>& parts) {
    Require(parts.size() == 6, "an XDL line has 6 parts joined by |; this one has ", parts.size());
    cells.assign(numbers_.size(), {});
    Set("sample_id", parts[0]), Set("group_id", parts[1]), Set("timestamp", parts[5]);
    for (std::string_view features : {parts[2], parts[3]}) {
      ForEachItem(features, ';', [&](std::string_view feature) {
        if (feature.empty()) return;
        const size_t at = feature.find('@');
        if (at == 0 || at == feature.npos) Fail(Quoted(feature), " is not of the form name@values");
        Set(feature.substr(0, at), feature.substr(at + 1));
      });
    }
    Set("label", parts[4]);
    int number = 0;
    ForEachItem(parts[4], ',',
                [&](auto label) { Set("label_" + std::to_string(number++), label); });
  }

  std::vector<std::string_view> cells;
  std::vector<int32_t> cell_of;

 private:
  void Set(std::string_view name, std::string_view text) {
    const auto found = numbers_.find(name);
    if (found == numbers_.end()) return;
    if (cells[found->second].data()) Fail(Quoted(name), " is given twice");
    cells[found->second] = text;
  }

  std::unordered_map<std::string_view, int32_t> numbers_;
};

}  // namespace

Samples ParseXdl(std::string_view block, const std::vector<Field>& fields) {
  Samples samples = EmptySamples(fields, block);
  XdlCells line(fields);
  RecordSplitter records(block, '|', false);
  try {
    while (records.Next()) {
      line.Read(records.cells());
      ReadRecord(line.cells, line.cell_of.data(), fields, samples);
    }
  } catch (const Error& error) {
    throw RecordError(error.what(), records.start());
  }
  return samples;
}

}  // namespace zoo
