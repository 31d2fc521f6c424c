#include "lib/Autodiff/Conventions.h"

#include <algorithm>

namespace sn::autodiff {

Conventions conventionsOf(std::string_view opType, bool givesPositions) {
  // An operator that works in place has the same gradient.
  if (opType.ends_with('_'))
    opType.remove_suffix(1);
  const auto isAnyOf = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, opType) != names.end();
  };

  Conventions conventions;
  conventions.detaches = isAnyOf({"detach", "detach_copy", "item", "normal"});
  if (isAnyOf({"relu", "relu6", "hardtanh", "hardsigmoid", "hardswish", "clamp", "clamp_min",
               "clamp_max", "clip", "rnn_relu", "rnn_relu_cell", "hinge_embedding_loss",
               "margin_ranking_loss", "cosine_embedding_loss", "triplet_margin_loss",
               "multi_margin_loss"}))
    conventions.scalarTies = Ties::Bound;
  if (isAnyOf({"softshrink", "logit", "special_logit"}))
    conventions.scalarTies = Ties::First;
  if (isAnyOf({"cummax", "cummin"}))
    conventions.scalarTies = Ties::Last;
  conventions.firstElementWins =
      givesPositions || opType.find("max_pool") != std::string_view::npos;
  conventions.equalElementsShare = !givesPositions && isAnyOf({"median", "nanmedian"});
  conventions.maxOnlyShifts = opType.find("softmax") != std::string_view::npos ||
                              opType.find("attention") != std::string_view::npos ||
                              isAnyOf({"cross_entropy_loss", "logsumexp", "special_logsumexp"});
  conventions.rootIsFlatAtZero =
      isAnyOf({"norm", "linalg_norm", "linalg_vector_norm", "linalg_matrix_norm", "frobenius_norm",
               "std", "std_mean", "dist", "cdist", "_cdist_forward", "pdist", "_pdist_forward",
               "pairwise_distance", "cosine_similarity", "triplet_margin_loss", "renorm"});
  return conventions;
}

} // namespace sn::autodiff
