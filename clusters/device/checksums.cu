// CRC-32C, which is a sum over the words: each times x to the power of the bits from it to the end.
// Polynomials are modulo the CRC's, and their highest bit stands for 1.

constexpr int THREADS = 256;
constexpr unsigned ONE = 0x80000000, X_TO_THE_32 = 0x82f63b78;

__device__ unsigned product(unsigned one, unsigned other) {
    unsigned total = 0;
    for (; one; one <<= 1) {
        if (one & ONE) total ^= other;
        other = other >> 1 ^ (other & 1 ? X_TO_THE_32 : 0);
    }
    return total;
}

// The factor that moves a word on by so many words.
__device__ unsigned shift_by(unsigned words) {
    unsigned total = ONE;
    for (unsigned power = X_TO_THE_32; words; words >>= 1, power = product(power, power))
        if (words & 1) total = product(total, power);
    return total;
}

// Each block writes its own term. The checksum is the complement of their exclusive or.
extern "C" __global__ void __launch_bounds__(THREADS)
    checksum_terms(const unsigned* __restrict__ words, long long count, unsigned* terms) {
    __shared__ unsigned shifted[4][THREADS], block_term;  // each byte of a word, moved on by a stride
    const unsigned stride = gridDim.x * THREADS, factor = shift_by(stride);
    for (int byte = 0; byte < 4; byte++) shifted[byte][threadIdx.x] = product(threadIdx.x << 8 * byte, factor);
    if (threadIdx.x == 0) block_term = 0;
    __syncthreads();

    long long place = blockIdx.x * THREADS + threadIdx.x;
    if (place < count) {
        unsigned term = place ? words[place] : ~words[0];
#pragma unroll 8
        for (; place + stride < count; place += stride)
            term = shifted[0][term & 255] ^ shifted[1][term >> 8 & 255] ^ shifted[2][term >> 16 & 255] ^
                   shifted[3][term >> 24] ^ words[place + stride];
        atomicXor(&block_term, product(term, shift_by(count - place)));
    }
    __syncthreads();
    if (threadIdx.x == 0) terms[blockIdx.x] = block_term;
}
