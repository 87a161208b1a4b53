// Ranking kernels. _kernels.py says what they compute; the sort's kernels do the sorting.
// Values are compared as raw bits, because arithmetic would take subnormal floats for zero.

#ifndef WORD
#define WORD unsigned  // as wide as the values
#endif
#ifndef RANK
#define RANK float
#endif

typedef WORD Word;
typedef long long Index;

// A block turns a square through shared memory, so that both its reads and its writes are contiguous.
extern "C" __global__ void transpose(const Word* values, Index rows, Index columns, Index pitch,
                                     Index out_pitch, Word* out) {
    constexpr int SIDE = 32, WARPS = 8;
    __shared__ Word square[SIDE][SIDE + 1];
    const Index across = (columns + SIDE - 1) / SIDE;
    const Index top = blockIdx.x / across * SIDE, left = blockIdx.x % across * SIDE;
    const int lane = threadIdx.x % SIDE;
    for (int line = threadIdx.x / SIDE; line < SIDE; line += WARPS)
        if (top + line < rows && left + lane < columns)
            square[line][lane] = values[(top + line) * pitch + left + lane];
    __syncthreads();
    for (int line = threadIdx.x / SIDE; line < SIDE; line += WARPS)
        if (left + line < columns && top + lane < rows)
            out[(left + line) * out_pitch + top + lane] = square[lane][line];
}

extern "C" __global__ void number_rows(Index count, Index length, unsigned short* rows) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) rows[i] = i / unsigned(length);
}

__device__ inline Word magnitude(Word bits) { return Word(bits << 1) >> 1; }

// `sorted` is rows of `length` values, each row in order, and `order` says where each came from.
// `infinity` is its bits, or 0 for integers.
extern "C" __global__ void mean_ranks(const Word* sorted, const unsigned* order, Index count,
                                      Index length, Index infinity, RANK* ranks) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const int place = i % unsigned(length);
    const Word *row = sorted + (i - place), value = row[place];
    if (infinity && magnitude(row[length - 1]) > Word(infinity)) {
        ranks[order[i]] = __int_as_float(0x7fc00000);
        return;
    }
    const bool zero = infinity && !magnitude(value);
    const auto ties = [=](int other) { return zero ? !magnitude(row[other]) : row[other] == value; };

    int first = place, last = place;
    if (place > 0 && ties(place - 1)) {
        for (int low = 0; low < first;) {
            const int middle = (low + first) / 2;
            if (ties(middle)) first = middle;
            else low = middle + 1;
        }
    }
    if (place < length - 1 && ties(place + 1)) {
        for (int high = length - 1; last < high;) {
            const int middle = (last + high + 1) / 2;
            if (ties(middle)) last = middle;
            else high = middle - 1;
        }
    }
    ranks[order[i]] = RANK(0.5 * (double(first) + double(last)) + 1);
}
