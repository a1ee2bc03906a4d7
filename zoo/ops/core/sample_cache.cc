#include "zoo/ops/core/sample_cache.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "zoo/ops/core/losses.h"

namespace zoo {
namespace {

constexpr int32_t kLookAhead = 48, kDropped = -1;

struct Tally {
  int32_t vocabulary;
  uint32_t count;
  double squares;
  float reach[2];  // How far the gradient can go above 0, and below; exact while it is small.
};

// Of the samples that share a row.
struct RowUse {
  uint32_t samples;
  float weights[2];  // By label.
};

template <class Word>
void Append(std::vector<int32_t>& words, const Word* values, int64_t count) {
  static_assert(sizeof(Word) == sizeof(int32_t));
  words.resize(words.size() + count);
  if (count) std::memcpy(&words[words.size() - count], values, count * sizeof(Word));
}

}  // namespace

struct SampleCache::PartView : Part {
  const int32_t *row_of, *offsets, *index;
  const float* values;

  int64_t RowOf(int64_t sample) const { return shared ? row_of[sample] : sample; }

  // Calls visit(array[index], value) for a row's terms, and fetches those of later rows.
  template <class T, class Visit>
  void ForEachTerm(int64_t row, T* array, const Visit& visit) const {
    const int32_t begin = offsets[row], end = offsets[row + 1];
    const int32_t* ahead = index + (end + int64_t{kLookAhead} <= terms ? kLookAhead : 0);
    const auto run = [&](auto value) {
      for (int32_t i = begin; i < end; ++i) {
        __builtin_prefetch(array + ahead[i]);
        visit(array[index[i]], value(i));
      }
    };
    valued ? run([&](int32_t i) { return values[i]; }) : run([](int32_t) { return 1.f; });
  }
};

SampleCache::SampleCache(const std::string& folder) : tallies_(sizeof(Tally) / 4), file_(folder) {}

std::vector<SampleCache::PartView> SampleCache::Views(const Chunk& chunk, const int32_t* words) {
  const auto take = [&](int64_t count) { return (words += count) - count; };
  take(2 * chunk.samples);
  std::vector<PartView> views;
  for (const Part& part : chunk.parts) {
    views.push_back({part, take(part.shared * chunk.samples), take(part.rows + 1), take(part.terms),
                     reinterpret_cast<const float*>(take(part.valued * part.terms))});
  }
  return views;
}

SampleCache::Part SampleCache::AddPart(const LinearSamples& samples, const LinearPart& part,
                                       std::vector<int32_t>& words) {
  constexpr int64_t kStretchTerms = 512;
  const int64_t rows = part.lists.rows;
  std::vector<RowUse> uses(rows);
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    RowUse& use = uses[part.RowOf(sample)];
    const float positive = samples.weights[sample] * samples.labels[sample];
    ++use.samples, use.weights[0] += samples.weights[sample] - positive, use.weights[1] += positive;
  }
  Append(words, part.row_of.data(), part.row_of.size());
  const size_t start = words.size();
  words.resize(start + rows + 1 + part.lists.values);
  int32_t *offsets = &words[start], *index = offsets + rows + 1;
  const bool valued =
      std::any_of(part.values.begin(), part.values.end(), [](float x) { return x != 1; });
  std::vector<float> values;

  Terms terms;
  for (int64_t end = 0, row = 0; end < rows; row = end) {
    const int32_t first = offsets[row];
    for (terms.Clear(); end < rows && terms.size() < kStretchTerms;) {
      part.AppendRow(end, terms);
      offsets[++end] = first + terms.size();
    }
    tallies_.OpenNumbered({terms.keys.data(), terms.size()},
                          reinterpret_cast<uint32_t*>(index + first));
    for (int64_t i = 0; i < terms.size(); ++i) {
      while (first + i >= offsets[row + 1]) ++row;
      const RowUse use = uses[row];
      const float x = terms.values[i];
      Tally& tally = *reinterpret_cast<Tally*>(tallies_.Row(index[first + i]));
      tally.vocabulary = terms.vocabularies[i];
      tally.count = std::min<int64_t>(int64_t{tally.count} + std::max(use.samples, 1u), INT32_MAX);
      tally.squares += double{x} * x * (use.weights[0] + use.weights[1]);
      tally.reach[0] += std::abs(x) * use.weights[x < 0];
      tally.reach[1] += std::abs(x) * use.weights[x >= 0];
    }
    if (valued)
      values.insert(values.end(), terms.values.begin(), terms.values.begin() + terms.size());
  }
  Require(tallies_.size() < INT32_MAX, "a full-batch solver takes at most 2^31 distinct ids");
  Append(words, values.data(), values.size());
  return {rows, part.lists.values, !part.row_of.empty(), valued};
}

void SampleCache::Add(const LinearSamples& samples) {
  Require(unknowns_ < 0, "the cache is sealed");
  Chunk chunk{end_, 0, samples.size()};
  std::vector<int32_t> words;
  Append(words, samples.labels.data(), samples.size());
  Append(words, samples.weights.data(), samples.size());
  for (const LinearPart& part : samples.parts) chunk.parts.push_back(AddPart(samples, part, words));
  file_.Write(end_, words);
  end_ += chunk.words = words.size();
  chunks_.push_back(chunk);
}

Unknowns SampleCache::Seal(float l1, Span<const int64_t> unpenalised, bool with_reaches) {
  Require(unknowns_ < 0, "the cache is sealed");
  const auto tally = [&](int64_t number) {
    return *reinterpret_cast<Tally*>(tallies_.Row(number));
  };
  // First each key's rank, by the length of its count in bits; then its index.
  std::vector<int32_t> index_of(tallies_.size() + 1, kDropped);
  std::array<int32_t, 33> next{};
  for (size_t number = 1; number < index_of.size(); ++number) {
    const Tally own = tally(number);
    if (std::max(own.reach[0], own.reach[1]) > l1 ||
        std::count(unpenalised.begin(), unpenalised.end(), tallies_.Key(number))) {
      ++next[(index_of[number] = __builtin_clz(own.count)) + 1];
    }
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  const size_t size = next.back();
  Unknowns unknowns{std::vector<int64_t>(size), std::vector<int32_t>(size),
                    std::vector<int32_t>(size), std::vector<float>(size),
                    std::vector<float>(with_reaches * 2 * size)};
  for (size_t number = 1; number < index_of.size(); ++number) {
    if (index_of[number] == kDropped) continue;
    const int32_t at = index_of[number] = next[index_of[number]]++;
    unknowns.keys[at] = tallies_.Key(number);
    unknowns.vocabularies[at] = tally(number).vocabulary;
    unknowns.counts[at] = tally(number).count;
    unknowns.squares[at] = tally(number).squares;
    if (with_reaches) std::copy_n(tally(number).reach, 2, &unknowns.reaches[2 * int64_t{at}]);
  }
  tallies_.Clear();
  Renumber(index_of);
  mapped_ = file_.Map(end_);
  unknowns_ = size;
  return unknowns;
}

// A chunk can only shrink, so the file is rewritten in place.
void SampleCache::Renumber(const std::vector<int32_t>& index_of) {
  end_ = 0;
  for (Chunk& chunk : chunks_) {
    const std::vector<int32_t> old = file_.Read(chunk.start, chunk.words);
    std::vector<int32_t> words(old.begin(), old.begin() + 2 * chunk.samples);
    words.reserve(old.size());
    Part* part = chunk.parts.data();
    for (const PartView& view : Views(chunk, old.data())) {
      std::vector<int32_t> offsets(view.rows + 1), index(view.terms);
      std::vector<float> values(view.valued * view.terms);
      int32_t kept = 0;
      for (int64_t row = 0; row < view.rows; ++row) {
        view.ForEachTerm(row, index_of.data(), [&](int32_t at, float x) {
          index[kept] = at;
          if (view.valued) values[kept] = x;
          kept += at != kDropped;
        });
        offsets[row + 1] = kept;
      }
      Append(words, view.row_of, view.shared * chunk.samples);
      Append(words, offsets.data(), offsets.size());
      Append(words, index.data(), kept);
      Append(words, values.data(), view.valued * kept);
      part++->terms = kept;
    }
    file_.Write(chunk.start = end_, words);
    end_ += chunk.words = words.size();
  }
}

// A shared row's sum is taken once, and its weights get the summed slopes of its samples.
double SampleCache::PassOver(const Chunk& chunk, const float* weights, double* gradient) const {
  const int32_t* words = mapped_ + chunk.start;
  const float *labels = reinterpret_cast<const float*>(words), *stakes = labels + chunk.samples;
  const std::vector<PartView> parts = Views(chunk, words);
  std::vector<double> of_sample(chunk.samples), of_row;
  for (const PartView& part : parts) {
    of_row.resize(part.rows);
    for (int64_t row = 0; row < part.rows; ++row) {
      double sum = 0;
      part.ForEachTerm(row, weights, [&](float weight, float x) { sum += double{weight} * x; });
      of_row[row] = sum;
    }
    for (int64_t i = 0; i < chunk.samples; ++i) of_sample[i] += of_row[part.RowOf(i)];
  }
  double total = 0;
  for (int64_t i = 0; i < chunk.samples; ++i) {
    const LogLoss<double> loss(of_sample[i], labels[i]);
    total += stakes[i] * loss.value;
    of_sample[i] = stakes[i] * loss.slope;
  }
  for (const PartView& part : parts) {
    of_row.assign(part.rows, 0);
    for (int64_t i = 0; i < chunk.samples; ++i) of_row[part.RowOf(i)] += of_sample[i];
    for (int64_t row = 0; row < part.rows; ++row) {
      const double slope = of_row[row];
      part.ForEachTerm(row, gradient, [&](double& sum, float x) { sum += slope * x; });
    }
  }
  return total;
}

double SampleCache::Pass(Span<const float> weights, float* gradient, int lanes,
                         const ParallelFor& parallel) {
  constexpr int64_t kStretch = 1 << 16;
  Require(weights.size() == unknowns_, "a pass needs a sealed cache, and a weight for each index");
  lanes = std::max<int64_t>(std::min<int64_t>(lanes, chunks_.size()), 1);
  while (int(sums_.size()) < lanes) sums_.emplace_back(unknowns_ * sizeof(double));
  weights_.Reserve(unknowns_ * sizeof(float));
  std::copy(weights.begin(), weights.end(), weights_.as<float>());

  std::vector<double> losses(lanes);
  parallel(lanes, [&](int64_t lane) {
    Vectorized([&] {
      for (size_t chunk = lane; chunk < chunks_.size(); chunk += lanes) {
        losses[lane] += PassOver(chunks_[chunk], weights_.as<float>(), sums_[lane].as<double>());
      }
    });
  });
  parallel(CeilDiv(unknowns_, kStretch), [&](int64_t stretch) {
    const int64_t begin = stretch * kStretch, end = std::min(begin + kStretch, unknowns_);
    double* total = sums_[0].as<double>();
    for (int lane = 1; lane < lanes; ++lane) {
      double* own = sums_[lane].as<double>();
      for (int64_t i = begin; i < end; ++i) total[i] += std::exchange(own[i], 0);
    }
    for (int64_t i = begin; i < end; ++i) gradient[i] = std::exchange(total[i], 0);
  });
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

}  // namespace zoo
