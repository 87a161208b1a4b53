// The columns' moments. _kernels.py says what the kernel computes.

#ifndef RAW
#define RAW float  // the piece's type
#endif

typedef long long Index;

struct Moments {
    double count, mean, squares;

    __device__ void add(const Moments& other) {
        if (!other.count) return;
        const double share = other.count / (count + other.count), step = other.mean - mean;
        squares += other.squares + count * share * step * step;
        mean += step * share;
        count += other.count;
    }
};

// A block takes COLUMNS columns. Each column's rows are dealt to LANES threads.
extern "C" __global__ void add_moments(const RAW* piece, Index rows, Index columns, double* counts,
                                       double* means, double* squares) {
    constexpr int COLUMNS = 32, LANES = 16;
    __shared__ Moments parts[LANES][COLUMNS];
    const int place = threadIdx.x % COLUMNS, lane = threadIdx.x / COLUMNS;
    const Index column = Index(blockIdx.x) * COLUMNS + place;

    double shift = 0, count = 0, sum = 0, added = 0;
#pragma unroll 4
    for (Index row = lane; column < columns && row < rows; row += LANES) {
        const double value = piece[row * columns + column];
        if (isnan(value)) continue;
        if (!count) shift = value;
        count += 1;
        sum += value - shift;
        added += (value - shift) * (value - shift);
    }
    const double offset = count ? sum / count : 0;
    parts[lane][place] = {count, shift + offset, added - offset * sum};
    __syncthreads();
    if (lane || column >= columns) return;

    Moments whole{counts[column], means[column], squares[column]};
    for (int each = 0; each < LANES; each++) whole.add(parts[each][place]);
    counts[column] = whole.count;
    means[column] = whole.mean;
    squares[column] = whole.squares;
}
