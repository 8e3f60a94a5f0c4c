// Which instructions for bfloat16 and int8 the processor has. Highway does not know them all.
#pragma once

namespace tenon::kernels::low_precision {

/// Each flag holds only beside the SIMD target that its registers belong to.
struct Instructions {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool amx = false;
  bool neon_dot = false;
};

/// The first call asks Linux to let the process use AMX's registers.
const Instructions& instructions();

}  // namespace tenon::kernels::low_precision
