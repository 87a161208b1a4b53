// The hash table of ids. _arrays.py describes it. FIXED says that every id has 8 bytes.
//
// Interning takes three launches, so that no thread waits for another. An id that is new first
// claims a slot with its own row, by which its repeats recognise it. Then it is copied to the table.

#ifndef FIXED
#define FIXED 0
#endif

typedef long long Index;
typedef unsigned long long Word;
typedef unsigned char Byte;

constexpr unsigned PENDING = 1u << 31;  // in a slot, with a row; in place of a code, with a slot
constexpr int BYTE_BITS = 36;

#define TABLE Word *slots, Byte *known, Index *known_offsets, unsigned *counts, Word *totals, \
              Index size, Word mask
#define IDS const Byte *values, const int *offsets, unsigned *codes, Index stride

__device__ Index thread_number() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

struct Id {
    const Byte* bytes;
    int length;

    template <typename Offset>
    __device__ Id(const Byte* values, const Offset* offsets, Index row)
        : bytes(values + (FIXED ? 8 * row : offsets[row])),
          length(FIXED ? 8 : offsets[row + 1] - offsets[row]) {}

    __device__ Word word(int start) const {
        if (FIXED) return *reinterpret_cast<const Word*>(bytes);
        Word word = 0;
#pragma unroll
        for (int byte = 0; byte < 8; byte++)
            if (start + byte < length) word |= Word(bytes[start + byte]) << 8 * byte;
        return word;
    }

    __device__ Word hash() const {
        Word mixed = length * 0xd6e8feb86659fd93ull;
        for (int done = 0; done < length; done += 8) {
            mixed = (mixed ^ word(done)) * 0x9e3779b97f4a7c15ull;
            mixed ^= mixed >> 32;
        }
        mixed *= 0xd6e8feb86659fd93ull;
        return mixed ^ mixed >> 32;
    }

    __device__ bool operator==(const Id& other) const {
        if (length != other.length) return false;
        for (int done = 0; done < length; done += 8)
            if (word(done) != other.word(done)) return false;
        return true;
    }
};

extern "C" __global__ void claim_slots(Index rows, TABLE, IDS) {
    const Index row = thread_number();
    if (row >= rows) return;
    const Id own(values, offsets, row);
    const Word hash = own.hash() & mask, claim = hash << 32 | PENDING | row;
    unsigned slot = (hash >> 32) * size >> 32;
    for (;; slot = slot + 1 < size ? slot + 1 : 0) {
        Word seen = slots[slot];  // a stale 0 is put right by the exchange
        if (!seen) seen = atomicCAS(slots + slot, 0, claim);
        if (!seen) break;
        if (seen >> 32 != claim >> 32) continue;
        const unsigned entry = seen;
        if (entry & PENDING) {
            if (own == Id(values, offsets, entry & ~PENDING)) break;
        } else if (own == Id(known, known_offsets, entry - 1)) {
            codes[row * stride] = entry - 1;
            atomicAdd(counts + entry - 1, 1);
            return;
        }
    }
    codes[row * stride] = PENDING | slot;
}

extern "C" __global__ void add_ids(Index rows, TABLE, IDS) {
    const Index row = thread_number();
    if (row >= rows || !(codes[row * stride] & PENDING)) return;
    Word* slot = slots + (codes[row * stride] & ~PENDING);
    const Word claim = *slot;
    if (unsigned(claim) != (PENDING | unsigned(row))) return;
    const Id own(values, offsets, row);
    const Word before = atomicAdd(totals, 1ull << BYTE_BITS | own.length);
    const Word code = before >> BYTE_BITS, start = before & (1ull << BYTE_BITS) - 1;
    for (int byte = 0; byte < own.length; byte++) known[start + byte] = own.bytes[byte];
    if (!FIXED) known_offsets[code] = start, known_offsets[code + 1] = start + own.length;
    counts[code] = 0;
    *slot = claim >> 32 << 32 | code + 1;
}

extern "C" __global__ void read_codes(Index rows, TABLE, IDS) {
    const Index row = thread_number();
    if (row >= rows || !(codes[row * stride] & PENDING)) return;
    const unsigned code = unsigned(slots[codes[row * stride] & ~PENDING]) - 1;
    codes[row * stride] = code;
    atomicAdd(counts + code, 1);
}

extern "C" __global__ void index_ids(Index rows, TABLE, Index first) {
    if (thread_number() >= rows) return;
    const Index code = first + thread_number();
    const Word hash = Id(known, known_offsets, code).hash() & mask;
    unsigned slot = (hash >> 32) * size >> 32;
    while (atomicCAS(slots + slot, 0, hash << 32 | code + 1)) slot = slot + 1 < size ? slot + 1 : 0;
}
