// The attributes by which an operator of the catalogue tells a pass what its body cannot show.
// `Builder::note` gives each to a composite, as an integer.

#pragma once

namespace sn::catalog {

/// Some element wins an arg max or min, so the composite's last result is below this count.
inline constexpr char positionCountNote[] = "bounds.position_count";

/// The row of an embedding that is not trained.
inline constexpr char paddingRowNote[] = "autodiff.padding_idx";
/// The gradient of each row of an embedding is divided by how often the row is read.
inline constexpr char averagesRowsNote[] = "autodiff.scale_grad_by_freq";
/// The markers of lib/Autodiff/OwnGradients.h, each with the number of its site.
inline constexpr char pinNote[] = "autodiff.pin";
inline constexpr char gradientOfNote[] = "autodiff.gradient_of";
inline constexpr char giveGradientNote[] = "autodiff.give_gradient";

/// A `to` that only names a device, and so is no conversion of the model's.
inline constexpr char keepsTypeNote[] = "precision.keeps_type";
/// The `DType` of the codes that the operand's bytes hold.
inline constexpr char unpacksNote[] = "precision.unpacks";

} // namespace sn::catalog
