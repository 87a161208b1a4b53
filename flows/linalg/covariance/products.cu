// The kernels around cuBLAS's products: a panel's scales, its float16 halves, and short sums.

#ifndef REAL
#define REAL float  // the panel's type, and the tiles'
#endif

typedef long long Index;

__device__ inline Index thread_index() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

// A new scale brings a column's norm to about 2^11, and serves until that has grown to 2^15. So the
// tiles seldom need rescaling.
extern "C" __global__ void update_scales(Index columns, Index corr, const double* squares,
                                         double* scales, double* ratios, double* factors) {
    const Index column = thread_index();
    if (column >= columns) return;
    const double square = squares[column], norm = sqrt(square), before = scales[column];
    double scale = square * 0;  // 0 for a constant column, and NaN for one that is not finite
    if (square > 0 && scale == 0) {
        int exponent;
        frexp(norm, &exponent);
        scale = before > 0 && norm * before < 32768 ? before : ldexp(1.0, 11 - exponent);
    }
    const double plain = scale != 0 ? 1 / scale : 0;
    scales[column] = scale;
    ratios[column] = before > 0 && scale > 0 ? scale / before : 1;  // else its sums are 0, or NaN
    factors[column] = corr ? plain / norm : plain;
}

extern "C" __global__ void scale_panel(REAL* panel, Index rows, Index columns, Index pitch,
                                       const double* scales) {
    const Index row = thread_index() / columns, column = thread_index() % columns;
    if (row < rows) panel[row * pitch + column] *= scales[column];
}

__device__ inline unsigned short to_half(float value) {
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

__device__ inline float from_half(unsigned short half) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

// Scales the panel, and splits each value into two float16s. A thread takes four values.
//
// In `halves`, each strip has the rows of each short sum four times: high, low, high and high. The
// first three times the last three is then all of the sum. Sums have `length` rows, but for the one
// that starts at row `last`.
extern "C" __global__ void split_panel(const float* panel, Index rows, Index columns, Index pitch,
                                       const double* scales, Index length, Index last,
                                       unsigned short* halves, Index side, Index strip) {
    const Index row = thread_index() / (columns / 4);
    if (row >= rows) return;
    const unsigned column = 4 * thread_index() - row * columns, width = side;
    const float4 four = *reinterpret_cast<const float4*>(panel + row * pitch + column);
    const float values[4] = {four.x, four.y, four.z, four.w};
    unsigned short high[4], low[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float value = values[i] * scales[column + i];
        high[i] = to_half(value);
        low[i] = to_half(value - from_half(high[i]));
    }
    const Index start = row < last ? row & -length : last;  // `length` is a power of two
    const Index step = (row < last ? length : rows - last) * side / 4;
    ushort4* out = reinterpret_cast<ushort4*>(halves + column / width * strip +
                                              (3 * start + row) * side + column % width);
    out[0] = out[2 * step] = out[3 * step] = make_ushort4(high[0], high[1], high[2], high[3]);
    out[step] = make_ushort4(low[0], low[1], low[2], low[3]);
}

// Brings tiles that lie side by side to the new scales. The grid is tiles by bands of their rows.
extern "C" __global__ void rescale_tiles(REAL* tiles, Index side, const double* down,
                                         const double* across) {
    REAL* tile = tiles + blockIdx.x * side * side;
    across += blockIdx.x * side;
    bool changed = false;
    for (Index i = threadIdx.x; i < side; i += blockDim.x) changed |= down[i] != 1 || across[i] != 1;
    if (!__syncthreads_or(changed)) return;
    for (Index row = blockIdx.y; row < side; row += gridDim.y) {
        for (Index column = threadIdx.x; column < side; column += blockDim.x) {
            const double ratio = down[row] * across[column];
            if (ratio != 1) tile[row * side + column] *= ratio;
        }
    }
}

extern "C" __global__ void add_products(const REAL* products, Index count, Index size, REAL* tile) {
    const Index i = thread_index();
    if (i >= size) return;
    double sum = tile[i];
#pragma unroll 8
    for (Index each = 0; each < count; each++) sum += products[each * size + i];
    tile[i] = sum;
}
