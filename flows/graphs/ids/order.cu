// Putting ids of any length in order. _kernels.py says what each kernel computes.
//
// They have no fixed number of digits, so they are merge sorted. Each travels with a word: its seven
// bytes after those that all share, and how many more it has, up to 8. Most comparisons end there.

typedef long long Index;
typedef unsigned long long Word;
typedef unsigned char Byte;

constexpr int MERGED = 8, COPIED = 16;  // the ids and the bytes for one thread

#define IDS const Byte *values, const Index *offsets

__device__ Index thread_number() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ Index length(const Index* offsets, Index row) { return offsets[row + 1] - offsets[row]; }

__device__ Index same_up_to(IDS, Index one, Index other, Index same, Index most) {
    const Byte *these = values + offsets[one], *those = values + offsets[other];
    while (same < most && these[same] == those[same]) same++;
    return same;
}

// `shared` starts as high as it can be.
extern "C" __global__ void shared_bytes(Index count, IDS, Index* shared) {
    const Index row = thread_number(), known = *shared;
    if (row >= count) return;
    const Index most = min(known, min(length(offsets, 0), length(offsets, row)));
    const Index same = same_up_to(values, offsets, 0, row, 0, most);
    if (same < known) atomicMin(shared, same);
}

extern "C" __global__ void make_words(Index count, IDS, const Index* shared, Word* words,
                                      unsigned* rows) {
    const Index row = thread_number();
    if (row >= count) return;
    const Index left = length(offsets, row) - *shared;
    Word word = min(left, Index(8));
    for (int byte = 0; byte < 7 && byte < left; byte++)
        word |= Word(values[offsets[row] + *shared + byte]) << (56 - 8 * byte);
    words[row] = word;
    rows[row] = row;
}

// One pass of the merge sort. A thread finds where its stretch of the output starts in the two runs
// by a binary search (the "merge path"), and merges from there.
extern "C" __global__ void merge_pairs(Index threads, IDS, const Index* shared, Index count,
                                       Index width, const Word* words, const unsigned* rows,
                                       Word* words_out, unsigned* rows_out) {
    if (thread_number() >= threads) return;
    const auto right_is_first = [&](Index left, Index right) {
        if (words[right] != words[left]) return words[right] < words[left];
        const Index a = rows[right], b = rows[left];
        const Index shorter = min(length(offsets, a), length(offsets, b));
        const Index same = same_up_to(values, offsets, a, b, *shared + 7, shorter);
        if (same >= shorter) return length(offsets, a) < length(offsets, b);
        return values[offsets[a] + same] < values[offsets[b] + same];
    };
    const Index each = min(Index(MERGED), 2 * width), start = thread_number() * each;
    const Index first = start & ~(2 * width - 1);
    const Index middle = min(first + width, count), last = min(first + 2 * width, count);

    Index left = max(first, start - (last - middle)), high = min(start, middle);
    while (left < high) {
        const Index guess = (left + high) / 2;
        if (right_is_first(guess, middle + start - guess - 1)) high = guess;
        else left = guess + 1;
    }
    Index right = middle + start - left;
    for (Index place = start; place < min(start + each, last); place++) {
        const bool takes_right = left == middle || (right < last && right_is_first(left, right));
        const Index taken = takes_right ? right++ : left++;
        words_out[place] = words[taken];
        rows_out[place] = rows[taken];
    }
}

extern "C" __global__ void lengths(Index count, const Index* offsets, const unsigned* order,
                                   Index* out) {
    const Index place = thread_number();
    if (place < count) out[place] = place ? length(offsets, order[place - 1]) : 0;
}

extern "C" __global__ void spell(Index threads, IDS, const unsigned* order, Index count,
                                 const Index* places, Index start, Index nbytes, Byte* out) {
    if (thread_number() >= threads) return;
    const Index first = start + thread_number() * COPIED, last = min(first + COPIED, start + nbytes);
    Index place = 0;
    for (Index span = count; span > 1; span -= span / 2)
        if (places[place + span / 2] <= first) place += span / 2;
    for (Index byte = first; byte < last; place++) {
        const Index shift = offsets[order[place]] - places[place];
        for (const Index end = min(last, places[place + 1]); byte < end; byte++)
            out[byte - start] = values[byte + shift];
    }
}

extern "C" __global__ void invert(Index count, const unsigned* order, unsigned* out) {
    if (thread_number() < count) out[order[thread_number()]] = thread_number();
}
