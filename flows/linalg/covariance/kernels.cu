// Covariance kernels. _kernels.py says what each computes; cuBLAS does the products.

#ifndef RAW
#define RAW float   // the input's type, or the output's
#define REAL float  // the panel's and the tiles'
#endif

typedef long long Index;

// value - shift. Integers are subtracted unsigned, which cannot overflow, before any rounding.
template <typename T>
__device__ double offset(T value, T shift) {
    typedef unsigned long long Bits;
    return value >= shift ? double(Bits(value) - Bits(shift)) : -double(Bits(shift) - Bits(value));
}
__device__ inline double offset(float value, float shift) { return double(value) - double(shift); }
__device__ inline double offset(double value, double shift) { return value - shift; }

// The first lanes * columns threads lie over the piece's first rows and step down it together. So
// each keeps to one column, and a warp's reads are contiguous however narrow the piece is.
struct Place {
    Index row, column;
    __device__ Place(Index columns) {
        const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
        row = thread / columns;
        column = thread % columns;
    }
};

// `weights` is null where each row weighs 1.
extern "C" __global__ void sum_columns(const RAW* piece, const double* weights, Index rows,
                                       Index columns, Index lanes, const RAW* shifts, double* sums) {
    const Place at(columns);
    if (at.row >= lanes) return;
    const RAW shift = shifts[at.column];
    double sum = 0;
    for (Index row = at.row; row < rows; row += lanes)
        sum += (weights ? weights[row] : 1) * offset(piece[row * columns + at.column], shift);
    atomicAdd(sums + at.column, sum);
}

extern "C" __global__ void centre(const RAW* piece, const double* weights, Index rows,
                                  Index columns, Index lanes, const RAW* shifts, const double* sums,
                                  double total, Index centred, double* added, REAL* panel,
                                  Index pitch) {
    const Place at(columns);
    if (at.row >= lanes) return;
    const RAW shift = shifts[at.column];
    const double mean = centred && total ? sums[at.column] / total : 0;
    double square = 0;
    for (Index row = at.row; row < rows; row += lanes) {
        double deviation = offset(piece[row * columns + at.column], shift) - mean;
        if (weights) deviation *= sqrt(weights[row]);
        panel[row * pitch + at.column] = REAL(deviation);
        square += deviation * deviation;
    }
    atomicAdd(added + at.column, square);
}

extern "C" __global__ void merge_means(double total, Index columns, double seen, Index centred,
                                       double* means, double* squares, double* sums, double* added,
                                       REAL* last_row) {
    const Place at(columns);
    if (at.row > 0) return;
    const double share = total ? total / (seen + total) : 0;
    const double step = sums[at.column] / (total ? total : 1) - means[at.column];
    const double correction = centred ? step * sqrt(seen * share) : 0;
    last_row[at.column] = REAL(correction);
    squares[at.column] += added[at.column] + correction * correction;
    means[at.column] += step * share;
    sums[at.column] = added[at.column] = 0;
}

extern "C" __global__ void update_scales(Index columns, Index corr, const double* squares,
                                         double* scales, double* ratios, double* factors) {
    const Place at(columns);
    if (at.row > 0) return;
    const double square = squares[at.column], before = scales[at.column];
    double scale = square * 0;  // 0 for a constant column, and NaN for one that is not finite
    if (square > 0 && scale == 0) {
        int exponent;
        frexp(square, &exponent);
        scale = ldexp(1.0, 15 - ((exponent + 1) >> 1));
    }
    const double plain = scale != 0 ? 1 / scale : 0;
    scales[at.column] = scale;
    ratios[at.column] = before != 0 ? scale / before : 0;
    factors[at.column] = corr ? plain / sqrt(square) : plain;
}

extern "C" __global__ void scale_panel(REAL* panel, Index rows, Index columns, Index pitch,
                                       const double* scales) {
    const Place at(columns);
    if (at.row < rows) panel[at.row * pitch + at.column] *= scales[at.column];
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

// Scales the panel and splits each value into two float16s, in place: a strip's row of `side`
// floats becomes its high halves and then its low halves. One block takes one such row.
extern "C" __global__ void split_panel(float* panel, Index strips, Index side, Index pitch,
                                       const double* scales) {
    constexpr int THREADS = 256, ITEMS = 8;  // so a side may be up to 2,048
    const Index first = blockIdx.x % strips * side;
    float* row = panel + blockIdx.x / strips * pitch + first;
    float values[ITEMS];
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        const int column = item * THREADS + threadIdx.x;
        if (column < side) values[item] = row[column] * scales[first + column];
    }
    __syncthreads();
    unsigned short* halves = reinterpret_cast<unsigned short*>(row);
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        const int column = item * THREADS + threadIdx.x;
        if (column >= side) break;
        const unsigned short high = to_half(values[item]);
        halves[column] = high;
        halves[side + column] = to_half(values[item] - from_half(high));
    }
}

// Brings `count` tiles, side by side, to the new scales.
extern "C" __global__ void rescale_tiles(REAL* tiles, Index count, Index side, const double* down,
                                         const double* across) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, width = side, row = i / width;
    if (row >= count * side) return;
    const double ratio = down[row % width] * across[row / width * width + i % width];
    if (ratio != 1) tiles[i] *= ratio;
}

extern "C" __global__ void add_products(const REAL* products, Index count, Index size, REAL* tile) {
    const Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= size) return;
    double sum = tile[i];
#pragma unroll 8
    for (Index each = 0; each < count; each++) sum += products[each * size + i];
    tile[i] = sum;
}

enum Side { BELOW, ABOVE, DIAGONAL };

// `out` is `rows` by `columns`, and of the type RAW.
extern "C" __global__ void finish(const REAL* tile, Index side, const double* down,
                                  const double* across, const double* squares, Index corr,
                                  double divisor, Index place, Index rows, Index columns, RAW* out) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned row = i / unsigned(columns), column = i % unsigned(columns);
    if (row >= rows) return;
    const bool mirrored = place == ABOVE || (place == DIAGONAL && column > row);
    const unsigned a = mirrored ? column : row, b = mirrored ? row : column;
    double value = tile[a * side + b] * down[a] * across[b];
    if (place == DIAGONAL && a == b) value = corr ? squares[a] / squares[a] : squares[a];
    value /= divisor;
    out[i] = corr && fabs(value) > 1 ? copysign(1.0, value) : value;
}
