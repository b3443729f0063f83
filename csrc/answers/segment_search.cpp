#include "answers/segment_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/require.h"

namespace csi {
namespace {

constexpr double kMemory = 4;  // windows; a boundary that has not shown by then is given up
constexpr double kDoubt = 2;   // how much better `unknown` explains no label than a class does

}  // namespace

SegmentSearch::SegmentSearch(SegmentModel model)
    : model_(std::move(model)), states_(model_.usual.size()) {
  require(states_ > 2 && model_.window > 0 && int(model_.deviations.size()) == states_ &&
              model_.changes.size() == size_t(states_) * states_,
          "the segments' model does not fit its states");
  restart(0, std::vector<double>(states_).data());
}

std::vector<Segment> SegmentSearch::push(int64_t stop, int state, double confidence,
                                         const float* probabilities) {
  require(state >= 0 && state < states_, "no such state");
  const int64_t start = steps_.empty() ? rows_[0].start : steps_.back().stop;
  const double even = 1.0 / classes();
  std::vector<double> evidence(states_);
  if (state != rest()) {
    for (int n = 0; n < classes(); ++n) evidence[n] = probabilities ? probabilities[n] : even;
  }
  if (state >= unknown()) evidence[state] = state == rest() ? 1 : kDoubt * even;
  // The first and the last step are long, and still only one window.
  const double weight = model_.evidence * std::min(double(stop - start) / model_.window, 0.5);
  for (double& chance : evidence) chance = weight * std::log(chance + kSurprise * even);
  extend({start, stop, std::move(evidence), state, confidence});
  return settle(stop - model_.delay);
}

std::vector<Segment> SegmentSearch::finish(int64_t end) {
  std::vector<Segment> found = settle(INFINITY);
  found.push_back(segment(best().state, end));
  return found;
}

int SegmentSearch::likely() const {
  const Best last = best();
  const auto names_it = [&](const Step& step) {
    return step.start >= last.row->start && step.state == last.state;
  };
  const bool was_named = last.row == &rows_[0] && forgotten_[last.state].windows;
  return was_named || std::any_of(steps_.begin(), steps_.end(), names_it) ? last.state : unknown();
}

void SegmentSearch::restart(int64_t start, const double* scores) {
  rows_.assign(1, {start, std::vector<Path>(states_)});
  for (int state = 0; state < states_; ++state) rows_[0].paths[state].score = scores[state];
  forgotten_.assign(states_, {});
}

void SegmentSearch::extend(Step step) {
  if (!steps_.empty()) rows_.push_back(branch(steps_.back().stop));
  for (Row& row : rows_) {
    for (int state = 0; state < states_; ++state) row.paths[state].score += step.evidence[state];
  }
  const double horizon = step.stop - kMemory * model_.window;
  steps_.push_back(std::move(step));
  while (steps_.size() > 1 && steps_[1].start < horizon) {
    Votes& votes = forgotten_[steps_[0].state];
    ++votes.windows, votes.confidences += steps_[0].confidence;
    steps_.pop_front();
    rows_.erase(rows_.begin() + 1);
    for (Row& row : rows_) {
      for (Path& path : row.paths) {
        if (path.first_stop <= steps_[0].start) path.score = -INFINITY;
      }
    }
  }
}

// The best paths whose state changes at this tick.
SegmentSearch::Row SegmentSearch::branch(int64_t tick) const {
  std::vector<Path> ended(states_, {-INFINITY});
  for (const Row& row : rows_) {
    const double log_length = std::log(double(tick - row.start));
    for (int state = 0; state < states_; ++state) {
      const Path& path = row.paths[state];
      const bool is_first = &row == &rows_[0];
      if (!is_first && path.score <= ended[state].score) continue;  // a length only ever costs
      const double score = path.score + length_score(row, state, log_length);
      if (is_first) {
        ended[state] = {score, state, tick};
      } else if (score > ended[state].score) {
        ended[state] = {score, path.first_state, path.first_stop};
      }
    }
  }
  Row changed{tick, std::vector<Path>(states_)};
  for (int from = 0; from < states_; ++from) {
    for (int to = 0; to < states_; ++to) {
      const double score = ended[from].score + model_.changes[size_t(from) * states_ + to];
      if (from && score <= changed.paths[to].score) continue;
      changed.paths[to] = {score, ended[from].first_state, ended[from].first_stop};
    }
  }
  return changed;
}

double SegmentSearch::length_score(const Row& row, int state, double log_length) const {
  if (std::isinf(model_.deviations[state])) return 0;
  const double offset = (log_length - std::log(model_.usual[state])) / model_.deviations[state];
  if (row.start == 0 && offset < 0) return 0;  // it may have begun before the signal did
  return std::log(kSurprise + (1 - kSurprise) * std::exp(-offset * offset / 2));
}

SegmentSearch::Best SegmentSearch::best() const {
  Best found{&rows_[0], 0};
  for (const Row& row : rows_) {
    for (int state = 0; state < states_; ++state) {
      if (row.paths[state].score > found.path().score) found = {&row, state};
    }
  }
  return found;
}

// The best path's segments that end before a tick. The search starts again from each.
std::vector<Segment> SegmentSearch::settle(double until) {
  std::vector<Segment> found;
  for (Path path; (path = best().path()).first_stop != kOpen && path.first_stop < until;) {
    found.push_back(segment(path.first_state, path.first_stop));
    restart(path.first_stop, &model_.changes[size_t(path.first_state) * states_]);
    for (Step& step : std::exchange(steps_, {})) {
      if (step.start >= path.first_stop) extend(std::move(step));
    }
  }
  return found;
}

// A state needs at least one window with that answer. The usual order of classes alone must not
// make an event.
Segment SegmentSearch::segment(int state, int64_t stop) const {
  Votes votes = forgotten_[state];
  for (const Step& step : steps_) {
    if (step.state == state && step.start < stop) {
      ++votes.windows, votes.confidences += step.confidence;
    }
  }
  if (!votes.windows) return {unknown(), rows_[0].start, stop, 0};
  return {state, rows_[0].start, stop, votes.confidences / votes.windows};
}

}  // namespace csi
