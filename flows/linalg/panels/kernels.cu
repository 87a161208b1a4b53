// Kernels that make a piece dense. _kernels.py says what each computes.

#ifndef GIVEN
#define GIVEN float  // the type that crossed the link
#endif
#ifndef REAL
#define REAL float  // the piece's, or the panel's
#endif

typedef long long Index;

__device__ inline Index thread_number() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

// `lanes` threads take each row. The additions are atomic because a row may repeat a column.
extern "C" __global__ void scatter(const Index* offsets, Index rows, Index lanes, Index first,
                                   Index count, const int* indices, const GIVEN* values, Index left,
                                   Index columns, REAL* out) {
    const Index row = thread_number() / lanes, lane = thread_number() % lanes;
    if (row >= rows) return;
    const Index start = max(offsets[row] - first, 0LL), stop = min(offsets[row + 1] - first, count);
    for (Index entry = start + lane; entry < stop; entry += lanes) {
        const Index column = indices[entry] - left;
        if (0 <= column && column < columns)
            atomicAdd(out + row * columns + column, REAL(values[entry]));
    }
}

extern "C" __global__ void look_up(const GIVEN* codes, Index count, const REAL* __restrict__ table,
                                   REAL* out) {
    const Index i = thread_number();
    if (i < count) out[i] = table[Index(codes[i])];
}

extern "C" __global__ void standardize(const GIVEN* piece, Index rows, Index columns,
                                       const double* shifts, const double* scales, Index fill,
                                       Index pitch, REAL* out) {
    const unsigned i = thread_number(), row = i / unsigned(columns), column = i % unsigned(columns);
    if (row >= rows) return;
    const double value = (double(piece[i]) - shifts[column]) * scales[column];
    out[row * pitch + column] = (fill && isnan(value)) || scales[column] == 0 ? 0 : value;
}
