// Kernels for text. _kernels.py says what each computes.

typedef long long Index;
typedef unsigned long long Word;
typedef unsigned char Byte;

constexpr int THREADS = 256, MERGED = 8, COPIED = 16;  // the rows and the bytes for one thread

#define TEXT const Index *offsets, const Byte *text

__device__ Index thread_number() { return Index(blockIdx.x) * THREADS + threadIdx.x; }

__device__ Index length(const Index* offsets, Index row) { return offsets[row + 1] - offsets[row]; }

__device__ Index same_up_to(TEXT, Index one, Index other, Index same, Index most) {
    const Byte *these = text + offsets[one], *those = text + offsets[other];
    while (same < most && these[same] == those[same]) same++;
    return same;
}

// `shared` starts as high as it can be.
extern "C" __global__ void shared_bytes(Index count, TEXT, Index* shared) {
    const Index row = thread_number(), known = *shared;
    if (row >= count) return;
    const Index most = min(known, min(length(offsets, 0), length(offsets, row)));
    const Index same = same_up_to(offsets, text, 0, row, 0, most);
    if (same < known) atomicMin(shared, same);
}

extern "C" __global__ void make_words(Index count, TEXT, const Index* shared, const unsigned* rows,
                                      Word* words) {
    if (thread_number() >= count) return;
    const Index row = rows[thread_number()], left = length(offsets, row) - *shared;
    Word word = min(left, Index(8));
    for (int byte = 0; byte < 7 && byte < left; byte++)
        word |= Word(text[offsets[row] + *shared + byte]) << (56 - 8 * byte);
    words[thread_number()] = word;
}

// One pass of the merge sort. A thread finds where its stretch of the output starts in the two runs
// by a binary search (the "merge path"), and merges from there.
extern "C" __global__ void merge_pairs(Index threads, TEXT, const Index* shared, Index descending,
                                       Index count, Index width, const Word* words,
                                       const unsigned* rows, Word* words_out, unsigned* rows_out) {
    if (thread_number() >= threads) return;
    const auto right_is_first = [&](Index left, Index right) {
        const Index one = descending ? left : right, other = descending ? right : left;
        if (words[one] != words[other] || !(words[one] & 8)) return words[one] < words[other];
        const Index a = rows[one], b = rows[other];
        const Index shorter = min(length(offsets, a), length(offsets, b));
        const Index same = same_up_to(offsets, text, a, b, *shared + 7, shorter);
        if (same == shorter) return length(offsets, a) < length(offsets, b);
        return text[offsets[a] + same] < text[offsets[b] + same];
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

extern "C" __global__ void mark_changes(Index count, TEXT, const unsigned* order, bool* changes) {
    const Index place = thread_number();
    if (place == 0 || place >= count) return;
    const Index one = order[place - 1], other = order[place], size = length(offsets, one);
    if (size != length(offsets, other) || same_up_to(offsets, text, one, other, 0, size) < size)
        changes[place] = true;
}

extern "C" __global__ void gather_text(Index threads, TEXT, const unsigned* rows, Index count,
                                       const Index* places, Index start, Index nbytes, Byte* out) {
    if (thread_number() >= threads) return;
    const Index first = thread_number() * COPIED, last = min(first + COPIED, nbytes);
    Index index = 0, end = 0, shift = 0;
    for (Index byte = first; byte < last; byte++) {
        if (start + byte >= end) {  // a search, since any number of rows may be empty
            Index span = end && places[index + 2] > start + byte ? (index++, 1) : count - index;
            for (; span > 1; span -= span / 2)
                if (places[index + span / 2] <= start + byte) index += span / 2;
            end = places[index + 1];
            shift = offsets[rows[index]] - places[index];
        }
        out[byte] = text[start + byte + shift];
    }
}
