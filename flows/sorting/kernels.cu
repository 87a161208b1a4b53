// A stable least-significant-digit radix sort, eight bits to a pass, that allocates nothing.
//
// Values move as raw bits and are put in order only as a digit is taken, so they keep their bits.
// Each block owns one span of the input. A pass counts the digits in every span, scans the counts,
// and then moves each span a tile at a time, through shared memory so that writes are contiguous.

#ifndef WORD
#define WORD unsigned long long  // as wide as the values
#define PAIRS 1                  // whether a 32-bit position moves with each
#endif

typedef WORD Word;
typedef unsigned long long Bits;
typedef long long Index;

constexpr int THREADS = 256, WARPS = THREADS / 32, ITEMS = 12, TILE = THREADS * ITEMS;
constexpr unsigned ALL = 0xffffffffu;

struct Order {
    Bits sign;      // the sign bit; 0 for unsigned values
    Bits infinity;  // its bits; 0 for integers
    Bits flip;      // all ones to descend

    __device__ Word operator()(Word bits) const {
        if (!infinity) return bits ^ sign ^ flip;
        if (Word(bits & ~sign) > infinity) return Word(~Bits(0));  // NaN goes last either way
        return (bits > sign ? ~Bits(bits) : bits | sign) ^ flip;   // -0.0 joins 0.0
    }
    __device__ unsigned digit(Word bits, Index shift) const { return (*this)(bits) >> shift & 255; }
};

#define ORDER Bits sign, Bits infinity, Bits flip

// The sum of `value` over the block's earlier threads. Every thread must call it.
__device__ unsigned scan_block(unsigned value, unsigned* total = nullptr) {
    __shared__ unsigned warp_sums[WARPS];
    const int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
    unsigned sum = value;
    for (int step = 1; step < 32; step *= 2) {
        const unsigned other = __shfl_up_sync(ALL, sum, step);
        if (lane >= step) sum += other;
    }
    if (lane == 31) warp_sums[warp] = sum;
    __syncthreads();
    unsigned before = 0, all = 0;
    for (int each = 0; each < WARPS; each++) {
        if (each < warp) before += warp_sums[each];
        all += warp_sums[each];
    }
    __syncthreads();
    if (total) *total = all;
    return before + sum - value;
}

// The bits in which some value's key differs from the first one's.
extern "C" __global__ void varying_bits(const Word* values, Index count, ORDER, Bits* varying) {
    const Order order{sign, infinity, flip};
    const Word first = order(values[0]);
    Bits bits = 0;
    for (Index i = Index(blockIdx.x) * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS)
        bits |= Word(order(values[i]) ^ first);
    for (int step = 16; step; step /= 2) bits |= __shfl_xor_sync(ALL, bits, step);
    if ((threadIdx.x & 31) == 0) atomicOr(varying, bits);
}

extern "C" __global__ void count_digits(const Word* values, Index count, Index span, Index shift,
                                        ORDER, unsigned* counts) {
    __shared__ unsigned seen[WARPS][256];
    const Order order{sign, infinity, flip};
    for (int warp = 0; warp < WARPS; warp++) seen[warp][threadIdx.x] = 0;
    __syncthreads();
    const Index start = blockIdx.x * span, stop = min(count, start + span);
#pragma unroll 4
    for (Index i = start + threadIdx.x; i < stop; i += THREADS)
        atomicAdd(&seen[threadIdx.x >> 5][order.digit(values[i], shift)], 1u);
    __syncthreads();
    unsigned total = 0;
    for (int warp = 0; warp < WARPS; warp++) total += seen[warp][threadIdx.x];
    counts[threadIdx.x * gridDim.x + blockIdx.x] = total;
}

// One block for each digit: its count in each span becomes its count in the spans before.
extern "C" __global__ void scan_counts(unsigned* counts, Index spans, unsigned* totals) {
    unsigned* row = counts + blockIdx.x * spans;
    unsigned carried = 0, total;
    for (Index start = 0; start < spans; start += THREADS) {
        const Index i = start + threadIdx.x;
        const unsigned before = scan_block(i < spans ? row[i] : 0, &total);
        if (i < spans) row[i] = carried + before;
        carried += total;
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = carried;
}

extern "C" __global__ void __launch_bounds__(THREADS)
move(const Word* values, const unsigned* positions, Index count, Index span, Index shift, ORDER,
     const unsigned* counts, const unsigned* totals, Word* values_out, unsigned* positions_out) {
    __shared__ Word tile[TILE];
    __shared__ unsigned tile_positions[PAIRS ? TILE : 1];
    __shared__ unsigned ranks[WARPS][256];  // each warp's count of a digit; then its first place
    __shared__ unsigned leaps[256];         // from a place in the tile to its place in the output

    const Order order{sign, infinity, flip};
    const int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
    const Index stop = min(count, (blockIdx.x + 1) * span);
    // Where the next value with this thread's digit goes.
    unsigned next = scan_block(totals[threadIdx.x]) + counts[threadIdx.x * gridDim.x + blockIdx.x];

    for (Index start = blockIdx.x * span; start < stop; start += TILE) {
        const int size = min(Index(TILE), stop - start), mine = warp * 32 * ITEMS + lane;
        for (int each = 0; each < WARPS; each++) ranks[each][threadIdx.x] = 0;
        Word value[ITEMS];
#pragma unroll
        for (int item = 0; item < ITEMS; item++)
            value[item] = mine + 32 * item < size ? values[start + mine + 32 * item] : Word(0);
        __syncthreads();

        // A short tile is filled out with the last digit, which puts the filling after it all.
        unsigned found[ITEMS];  // rank among the warp's equal digits << 8 | digit
#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            const unsigned digit = mine + 32 * item < size ? order.digit(value[item], shift) : 255;
            unsigned equal = ALL;
#pragma unroll
            for (int bit = 0; bit < 8; bit++) {
                const unsigned set = __ballot_sync(ALL, digit >> bit & 1);
                equal &= digit >> bit & 1 ? set : ~set;
            }
            const unsigned earlier = ranks[warp][digit], before = __popc(equal & ((1u << lane) - 1));
            __syncwarp();
            if (before == 0) ranks[warp][digit] = earlier + __popc(equal);
            __syncwarp();
            found[item] = (earlier + before) << 8 | digit;
        }
        __syncthreads();

        unsigned total = 0;
        for (int each = 0; each < WARPS; each++) total += ranks[each][threadIdx.x];
        unsigned place = scan_block(total);
        leaps[threadIdx.x] = next - place;
        next += total;
        for (int each = 0; each < WARPS; each++) {
            const unsigned some = ranks[each][threadIdx.x];
            ranks[each][threadIdx.x] = place;
            place += some;
        }
        __syncthreads();

#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            if (mine + 32 * item >= size) break;
            const unsigned to = ranks[warp][found[item] & 255] + (found[item] >> 8);
            tile[to] = value[item];
            if (PAIRS) tile_positions[to] = positions[start + mine + 32 * item];
        }
        __syncthreads();

        for (unsigned i = threadIdx.x; i < size; i += THREADS) {
            const unsigned to = leaps[order.digit(tile[i], shift)] + i;
            values_out[to] = tile[i];
            if (PAIRS) positions_out[to] = tile_positions[i];
        }
    }
}

extern "C" __global__ void number(unsigned* positions, Index count) {
    const Index i = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (i < count) positions[i] = i;
}

extern "C" __global__ void gather(const Word* values, const unsigned* positions, Index count,
                                  Word* out) {
    const Index i = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (i < count) out[i] = values[positions[i]];
}

__device__ bool is_first(const Word* values, Index i, Index stop) {
    return i < stop && (i == 0 || values[i] != values[i - 1]);
}

extern "C" __global__ void count_distinct(const Word* values, Index count, Index span,
                                          unsigned* counts) {
    const Index start = blockIdx.x * span, stop = min(count, start + span);
    unsigned found = 0, total;
    for (Index i = start + threadIdx.x; i < stop; i += THREADS) found += is_first(values, i, stop);
    scan_block(found, &total);
    if (threadIdx.x == 0) counts[blockIdx.x] = total;
}

extern "C" __global__ void keep_distinct(const Word* values, Index count, Index span,
                                         const unsigned* counts, Word* out) {
    const Index stop = min(count, (blockIdx.x + 1) * span);
    unsigned next = counts[blockIdx.x], total;
    for (Index start = blockIdx.x * span; start < stop; start += THREADS) {
        const Index i = start + threadIdx.x;
        const bool first = is_first(values, i, stop);
        const unsigned place = next + scan_block(first, &total);
        if (first) out[place] = values[i];
        next += total;
    }
}
