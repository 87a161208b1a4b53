// Covariance kernels. _kernels.py says what each computes; products.cu has those around the products.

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
