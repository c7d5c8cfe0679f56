// Scalars are worked out ahead of the vector updates that use them, so that the compiler can fuse those.
#include "sparse/solvers/krylov.hpp"

#include "graph/lengths/lengths.hpp"
#include "graph/views.hpp"

namespace plait::sparse {

// Hestenes and Stiefel.
Value cg(const System& system, const Value& b, Round& round) {
  Variable x(zeros_like(b));
  Variable r(b);
  Variable p(system.preconditioner(r));
  Variable rho(dot(r, p));
  round.iterate([&] {
    const auto [q, curvature] = system.matrix.with_dot(p);
    const Value alpha = ratio(rho, curvature);
    r = r - alpha * q;
    const Value weighted = system.weights ? *system.weights * r : Value(r);
    const Value own_squares = own_dot(weighted, weighted);
    const Value z = system.preconditioner(r);
    const auto [squares, next_rho] = totals(own_squares, own_dot(r, z));
    const Value residual = sqrt(squares);
    const Value beta = ratio(next_rho, rho);
    x = x + alpha * p;
    p = z + beta * p;
    rho = next_rho;
    return Outlook{residual, is_nonzero(beta) & is_nonzero(alpha)};
  });
  return x;
}

// Paige and Saunders, as in Elman, Silvester and Wathen. The estimate is in the preconditioner's norm, unless
// there are weights: then the residual itself is updated too.
Value minres(const System& system, const Value& b, Round& round) {
  const Value first = system.preconditioner(b);
  const Value square = dot(b, first);
  const Value sign = ratio(square, abs(square));  // a negative definite preconditioner serves as well
  const Value scale = sqrt(abs(square));
  Variable x(zeros_like(b));
  Variable v(b / scale);
  Variable z(first * (sign / scale));
  Variable w(x);
  // The last v and w but one, already scaled for their places in the recurrences.
  Variable old_v(x);
  Variable old_w(x);
  Variable gamma(b.number(0));
  Variable eta(b.number(1));
  Variable s(b.number(0));
  Variable c(b.number(1));
  Variable old_c(b.number(1));
  std::optional<Variable> r;
  if (system.weights) r.emplace(b);
  round.iterate([&] {
    const auto [q, delta] = system.matrix.with_dot(z);
    const Value next_v = q - delta * v - old_v;
    const Value next_z = system.preconditioner(next_v);
    const Value next_gamma = sqrt(abs(dot(next_v, next_z)));

    const Value diagonal = c * delta - old_c * s * gamma;
    const Value above = s * delta + old_c * c * gamma;
    const Value two_above = s * next_gamma;
    const Value inverse = ratio(b.number(1), hypot(diagonal, next_gamma));
    old_c = c;
    c = diagonal * inverse;
    s = next_gamma * inverse;
    const Value step = c * eta * scale;
    const Value shrink = ratio(b.number(1), next_gamma);
    const Value signed_shrink = sign * shrink;

    const Value direction = z - old_w - above * w;
    old_w = two_above * w;
    w = direction * inverse;
    x = x + step * w;
    old_v = next_gamma * v;
    v = next_v * shrink;
    z = next_z * signed_shrink;
    eta = -s * eta;
    gamma = next_gamma;
    if (!r) return Outlook{abs(eta), is_nonzero(shrink)};
    *r = s * s * *r + scale * c * eta * v;
    return Outlook{norm(*system.weights * *r), is_nonzero(shrink)};
  });
  return x;
}

// Van der Vorst, preconditioned on the right.
Value bicgstab(const System& system, const Value& b, Round& round) {
  Variable x(zeros_like(b));
  Variable r(b);
  Variable p(b);
  const Field& field = system.field;
  Variable rho(field.number(b.number(1)).parts);
  round.iterate([&] {
    const Value y = system.preconditioner(p);
    const Value v = system.matrix(y);
    const Number alpha = ratio(Number{rho}, {total(field.own_dot(b, v))});
    const Value s = r - alpha * v;
    const Value z = system.preconditioner(s);
    const Value t = system.matrix(z);
    const auto [along, length] = totals(field.own_dot(t, s), own_dot(t, t));
    const Number omega{ratio(along, length)};
    x = x + alpha * y + omega * z;
    r = s - omega * t;
    const auto [squares, next_rho] = totals(own_dot(r, r), field.own_dot(b, r));
    const Value residual = sqrt(squares);
    const Number beta = ratio(Number{next_rho}, {rho}) * ratio(alpha, omega);
    p = r + beta * (p - omega * v);
    rho = next_rho;
    return Outlook{residual, is_nonzero(magnitude_of(beta))};
  });
  return x;
}

// Saad and Schultz, preconditioned on the right. Gram-Schmidt is classical, done twice, which is as accurate
// as the modified kind and is two matrix products.
Value gmres(const System& system, const Value& b, Round& round) {
  Script& script = b.script();
  const Field& field = system.field;
  const std::int64_t parts = field.parts();
  const std::int64_t most =
      std::clamp<std::int64_t>(system.unknowns.value_or(b.tensor().size()) / parts, 1, system.restart);
  const std::int64_t capacity = parts * std::max<std::int64_t>(most, 2);  // an axis of 1 can have no length
  const std::int64_t width = capacity + parts;
  // The Hessenberg matrix is Q'R. Each iteration finishes a row of Q and a column of the inverse of R, which
  // are kept at their full width, with zeros at the end.
  const Variable basis(script, b.dtype(), {capacity, b.size()});
  const Variable q(script, b.dtype(), {capacity, width});
  const Variable r_inverse_columns(script, b.dtype(), {capacity, width});
  Variable size(script, DType::int64, {});
  size = 0;
  Variable last_row(field.unit_row(b, width, size));
  Variable y(zeros_like(q[0]));
  Variable v(b);

  const auto front = [](const Value& x, const graph::Extent& count) {
    return x.with(graph::with_extent(x, 0, count));
  };
  const auto count_of = [&](const Value& rows) {
    return graph::add_length((rows * parts).tensor(), capacity);
  };
  const auto widened = [&](const Value& x) {
    return x.with(graph::pad_axis(pad_to_capacity(x), 0, 0, parts));
  };

  round.iterate([&] {
    const Value product = system.matrix(system.preconditioner(v));
    const Value next_size = size + 1;
    const graph::Extent earlier = count_of(size);
    const graph::Extent known = count_of(next_size);
    field.set_row(basis, size, field.span_of(v));
    const auto project = [&](const Value& x) {
      return total(x.with(pad_to_capacity(matmul(front(basis, known), x))));
    };
    const auto combine = [&](const Value& weights) {
      return matmul(front(weights, known), front(basis, known));
    };
    const Value first = project(product);
    const Value rest = product - combine(first);
    const Value second = project(rest);
    const Value w = rest - combine(second);
    const Value length = norm(w);
    v = w * ratio(b.number(1), length);

    const Value column = widened(first + second);
    const Number diagonal{matmul(last_row, column)};
    const Value inverse = ratio(b.number(1), sqrt(square_of(diagonal) + length * length));
    const Value c = field.span_of(diagonal.parts * inverse);
    const Value s = length * inverse;
    const Value unit = field.unit_row(b, width, next_size);
    const Value upper = field.times(c, last_row) + s * unit;
    last_row = field.times(field.conjugate(c), unit) - s * last_row;

    const Value above = matmul(matmul(front(q, earlier), column), front(r_inverse_columns, earlier));
    const Value new_column = inverse * (field.unit_row(b, width, size) - field.span_of(above));
    field.set_row(q, size, upper);
    field.set_row(r_inverse_columns, size, new_column);
    y = y + field.times(Field::first_number(upper).parts, new_column);
    size = next_size;
    // Unlike processors may round the products above differently, and yet all ranks must stop together.
    return Outlook{greatest(magnitude_of(Field::first_number(last_row))), size < most};
  });

  const graph::Extent known = count_of(size);
  return system.preconditioner(matmul(front(y, known), front(basis, known)));
}

Value apply_inverse(const System& system, const Value& b, Round& round) {
  Variable x(zeros_like(b));
  round.iterate([&] {
    x = system.preconditioner(b);
    return Outlook{b.number(0), b.number(1) < b.number(0)};
  });
  return x;
}

// Paige and Saunders. For a rectangular system the estimate is that of the normal equations.
Value lsqr(const System& system, const Value& b, Round& round) {
  const auto forward = [&](const Value& x) { return system.matrix(system.preconditioner(x)); };
  const auto backward = [&](const Value& x) { return system.preconditioner(system.transposed(x)); };
  const Value one = b.number(1);
  const Value epsilon = epsilon_for(b);
  const Value gradient = backward(b);
  const Value first_alpha = norm(gradient);
  Variable u(b);
  Variable v(gradient * ratio(one, first_alpha));
  Variable w(v);
  Variable x(zeros_like(v));
  Variable alpha(first_alpha);
  Variable rho_bar(first_alpha);
  Variable phi_bar(one);
  Variable matrix_norm(first_alpha);
  // Lower bounds on the 2-norms of the matrix and of its inverse come from |w|, which has a recurrence.
  Variable largest_entry(first_alpha);
  Variable w_norm(one);
  round.iterate([&] {
    const Value next_u = forward(v) - alpha * u;
    const Value beta = norm(next_u);
    u = next_u * ratio(one, beta);
    const Value next_v = backward(u) - beta * v;
    alpha = norm(next_v);

    const Value rho = hypot(rho_bar, beta);
    const Value c = ratio(rho_bar, rho);
    const Value s = ratio(beta, rho);
    const Value step = ratio(c * phi_bar, rho);
    const Value turn = ratio(s * alpha, rho);
    v = next_v * ratio(one, alpha);
    x = x + step * w;
    w = v - turn * w;
    largest_entry = max(largest_entry, max(alpha, beta));
    const Value condition = largest_entry * ratio(w_norm, rho);
    w_norm = hypot(one, turn * w_norm);
    const Value was_far = sqrt(epsilon) < phi_bar;
    rho_bar = -c * alpha;
    phi_bar = s * phi_bar;
    matrix_norm = hypot(matrix_norm, hypot(alpha, beta));

    // This is |A'r| / |r|. Once it is lost in rounding, r lies outside the range of A.
    const Value slope = abs(rho_bar);
    const Value has_slope = epsilon * matrix_norm < slope;
    if (system.is_rectangular) {
      round.suspect_singular(b.number(most_uncertainty(b.tensor().dtype())) < epsilon * condition);
      round.note_fit(phi_bar, ratio(slope, matrix_norm));
      return Outlook{phi_bar * ratio(slope, first_alpha), has_slope};
    }
    round.suspect_singular((slope <= epsilon * matrix_norm) & is_finite(matrix_norm) & was_far);
    return Outlook{phi_bar, has_slope};
  });
  return system.preconditioner(x);
}

}  // namespace plait::sparse
