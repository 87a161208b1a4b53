// A stable merge sort of encoded keys, which _keys.py describes.
//
// Each row travels with a word: its eight bytes after those that all the rows share. Whole keys
// are compared only where two words tie.

typedef long long Index;
typedef unsigned long long Word;
typedef unsigned char Byte;

constexpr int THREADS = 256, MERGED = 8, TILE = THREADS * MERGED;  // MERGED rows for a thread

#define KEYS Index count, const Index *starts, const Index *ends, const Byte *data, int *shared

struct Keys {
    const Index *starts, *ends;
    const Byte* data;
    int shared;

    __device__ int length(unsigned row) const { return ends[row] - starts[row]; }

    __device__ int same_up_to(unsigned one, unsigned other, int same, int most) const {
        const Byte *these = data + starts[one], *those = data + starts[other];
        while (same < most && these[same] == those[same]) same++;
        return same;
    }

    __device__ Word word(unsigned row) const {
        Word bytes = 0;
        for (int byte = 0; byte < min(8, length(row) - shared); byte++)
            bytes |= Word(data[starts[row] + shared + byte]) << (56 - 8 * byte);
        return bytes;
    }

    // For two rows whose words tie.
    __device__ bool is_before(unsigned one, unsigned other) const {
        const int shorter = min(length(one), length(other));
        const int same = same_up_to(one, other, shared + 8, shorter);
        return same < shorter && data[starts[one] + same] < data[starts[other] + same];
    }
};

// A thread's part of one pass, which merges pairs of sorted stretches of `width` rows. It finds
// where its `each` rows of output start in the two by a binary search, and merges from there.
__device__ void merge_part(const Keys& keys, int count, int width, int start, int each,
                           const Word* words, const unsigned* rows, Word* words_out,
                           unsigned* rows_out) {
    const auto right_is_first = [&](int left, int right) {
        if (words[right] != words[left]) return words[right] < words[left];
        return keys.is_before(rows[right], rows[left]);
    };
    const int first = start & ~(2 * width - 1);
    const int middle = min(first + width, count), last = min(first + 2 * width, count);
    int left = max(first, start - (last - middle)), high = min(start, middle);
    while (left < high) {
        const int guess = (left + high) / 2;
        if (right_is_first(guess, middle + start - guess - 1)) high = guess;
        else left = guess + 1;
    }
    int right = middle + start - left;
    for (int place = start; place < min(start + each, last); place++) {
        const bool takes_right = left == middle || (right < last && right_is_first(left, right));
        const int taken = takes_right ? right++ : left++;
        words_out[place] = words[taken];
        rows_out[place] = rows[taken];
    }
}

// `shared` starts as high as it can be.
extern "C" __global__ void shared_bytes(KEYS) {
    const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= count) return;
    const Keys keys{starts, ends, data, *shared};
    const int most = min(keys.shared, min(keys.length(0), keys.length(row)));
    const int same = keys.same_up_to(0, row, 0, most);
    if (same < keys.shared) atomicMin(shared, same);
}

// The first passes, in shared memory: a block sorts one tile.
extern "C" __global__ void sort_tiles(KEYS, Word* words_out, unsigned* rows_out) {
    __shared__ Word words[2][TILE];
    __shared__ unsigned rows[2][TILE];
    const Keys keys{starts, ends, data, *shared};
    const int first = blockIdx.x * TILE, size = min(Index(TILE), count - first);
    for (int place = threadIdx.x; place < size; place += THREADS) {
        words[0][place] = keys.word(first + place);
        rows[0][place] = first + place;
    }
    int side = 0;
    for (int width = 1; width < size; width *= 2, side ^= 1) {
        __syncthreads();
        const int each = min(MERGED, 2 * width);
        for (int start = threadIdx.x * each; start < size; start += THREADS * each)
            merge_part(keys, size, width, start, each, words[side], rows[side], words[side ^ 1],
                       rows[side ^ 1]);
    }
    __syncthreads();
    for (int place = threadIdx.x; place < size; place += THREADS) {
        words_out[first + place] = words[side][place];
        rows_out[first + place] = rows[side][place];
    }
}

extern "C" __global__ void merge_pairs(KEYS, Index width, const Word* words, const unsigned* rows,
                                       Word* words_out, unsigned* rows_out) {
    const Index start = (Index(blockIdx.x) * THREADS + threadIdx.x) * MERGED;
    if (start < count)
        merge_part({starts, ends, data, *shared}, count, width, start, MERGED, words, rows,
                   words_out, rows_out);
}
