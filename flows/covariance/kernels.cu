// Covariance kernels. _cpu.py says what each computes; cuBLAS does the products.

#ifndef RAW
#define RAW float   // the input's type
#define REAL float  // the result's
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

extern "C" __global__ void sum_columns(const RAW* piece, Index rows, Index columns, Index lanes,
                                       const RAW* shifts, double* sums) {
    const Place at(columns);
    if (at.row >= lanes) return;
    const RAW shift = shifts[at.column];
    double sum = 0;
    for (Index row = at.row; row < rows; row += lanes)
        sum += offset(piece[row * columns + at.column], shift);
    atomicAdd(sums + at.column, sum);
}

extern "C" __global__ void centre(const RAW* piece, Index rows, Index columns, Index lanes,
                                  const RAW* shifts, const double* sums, double* squares,
                                  REAL* panel, Index pitch) {
    const Place at(columns);
    if (at.row >= lanes) return;
    const RAW shift = shifts[at.column];
    const double mean = sums[at.column] / rows;
    double square = 0;
    for (Index row = at.row; row < rows; row += lanes) {
        const double deviation = offset(piece[row * columns + at.column], shift) - mean;
        panel[row * pitch + at.column] = REAL(deviation);
        square += deviation * deviation;
    }
    atomicAdd(squares + at.column, square);
}

extern "C" __global__ void merge_means(Index rows, Index columns, Index seen, double* means,
                                       double* squares, double* sums, REAL* last_row) {
    const Place at(columns);
    if (at.row > 0) return;
    const double share = double(rows) / double(seen + rows);
    const double step = sums[at.column] / rows - means[at.column];
    const double correction = step * sqrt(seen * share);
    last_row[at.column] = REAL(correction);
    squares[at.column] += correction * correction;
    means[at.column] += step * share;
    sums[at.column] = 0;
}

extern "C" __global__ void copy_tile(const REAL* tile, Index side, Index mirrored, REAL* out) {
    const Place at(side);
    if (at.row >= side) return;
    out[at.row * side + at.column] =
        mirrored ? tile[at.column * side + at.row] : tile[at.row * side + at.column];
}

extern "C" __global__ void copy_diagonal_tile(const REAL* tile, Index side, const double* squares,
                                              double scale, REAL* out) {
    const Place at(side);
    if (at.row >= side) return;
    out[at.row * side + at.column] =
        at.row == at.column ? REAL(squares[at.row] * scale)
                            : tile[max(at.row, at.column) * side + min(at.row, at.column)];
}
