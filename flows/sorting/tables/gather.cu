// Gathering rows from segments, which are Arrow batches that lie side by side in one arena.
//
// A column has three slots: its validity, its values or offsets, and its text. `buffers` says where
// in the arena each slot of each segment starts, or has -1. A launch's second dimension is over
// the columns that it gathers.

typedef long long Index;
typedef unsigned char Byte;

constexpr int THREADS = 256;

struct Place {
    unsigned segment, row;
};

struct FixedSlot {
    Index slot, bits, bits_before;  // for a row: its own, and those of the slots before it
};

struct TextSlot {
    Index slot, step;  // of its offsets, in ints. No segment needs the high half of a long one
};

#define SEGMENTS Index count, const Place *places, const Byte *arena, const Index *buffers, Index slots

struct Segments {
    const Byte* arena;
    const Index* buffers;
    Index slots;

    __device__ Index start(Place place, Index slot) const {
        return buffers[place.segment * slots + slot];
    }

    __device__ const int* offset(Place place, TextSlot text) const {
        return (const int*)(arena + start(place, text.slot)) + place.row * text.step;
    }

    __device__ Index text_start(Place place, TextSlot text) const {
        return start(place, text.slot + 1) + *offset(place, text);
    }

    __device__ int length(Place place, TextSlot text) const {
        return offset(place, text)[text.step] - *offset(place, text);
    }

    // A segment without the slot has no nulls.
    __device__ bool bit(Place place, Index slot) const {
        const Index first = start(place, slot);
        return first < 0 || (arena[first + place.row / 8] >> place.row % 8 & 1);
    }
};

__device__ Index thread_number() { return Index(blockIdx.x) * THREADS + threadIdx.x; }

template <typename Unit>
__device__ void copy_units(const Byte* from, Byte* to, Index bytes) {
    for (Index done = 0; done < bytes; done += sizeof(Unit))
        *(Unit*)(to + done) = *(const Unit*)(from + done);
}

// The places of `rows`, or with none of all the rows. `firsts` has each segment's first row.
extern "C" __global__ void locate_rows(Index count, const unsigned* rows, Index segments,
                                       const Index* firsts, Place* places) {
    const Index at = thread_number();
    if (at >= count) return;
    const Index row = rows ? rows[at] : at;
    Index low = 0, high = segments;
    while (high - low > 1) {
        const Index middle = (low + high) / 2;
        if (firsts[middle] <= row) low = middle;
        else high = middle;
    }
    places[at] = {unsigned(low), unsigned(row - firsts[low])};
}

extern "C" __global__ void find_keys(SEGMENTS, Index slot, Index* starts, Index* ends) {
    const Index at = thread_number();
    if (at >= count) return;
    const Segments segments{arena, buffers, slots};
    starts[at] = segments.text_start(places[at], {slot, 1});
    ends[at] = starts[at] + segments.length(places[at], {slot, 1});
}

extern "C" __global__ void weigh_rows(SEGMENTS, Index columns, const TextSlot* texts,
                                      Index row_bytes, Index* weights) {
    const Index at = thread_number();
    if (at >= count) return;
    const Segments segments{arena, buffers, slots};
    Index weight = row_bytes;
    for (Index column = 0; column < columns; column++)
        weight += segments.length(places[at], texts[column]);
    weights[at] = weight;
}

// Each slot gets room in `out` for `height` rows. Of bits, a thread gathers a byte's worth.
extern "C" __global__ void gather_fixed(SEGMENTS, const FixedSlot* fixed, Index height, Byte* out) {
    const Segments segments{arena, buffers, slots};
    const FixedSlot own = fixed[blockIdx.y];
    const Index at = thread_number(), width = own.bits / 8;
    out += own.bits_before * height / 8;
    if (own.bits == 1 && 8 * at < count) {
        Byte bits = 0;
        for (int bit = 0; bit < 8 && 8 * at + bit < count; bit++)
            bits |= segments.bit(places[8 * at + bit], own.slot) << bit;
        out[at] = bits;
    } else if (own.bits > 1 && at < count) {
        const Byte* from = arena + segments.start(places[at], own.slot) + places[at].row * width;
        if (width % 8 == 0) copy_units<Index>(from, out + at * width, width);
        else if (width % 4 == 0) copy_units<int>(from, out + at * width, width);
        else copy_units<Byte>(from, out + at * width, width);
    }
}

// After a 0, the lengths of each column in turn. Their running totals are the offsets.
extern "C" __global__ void measure_text(SEGMENTS, const TextSlot* texts, int* lengths) {
    const Index at = thread_number();
    if (at >= count) return;
    const Segments segments{arena, buffers, slots};
    if (at == 0 && blockIdx.y == 0) lengths[0] = 0;
    lengths[1 + blockIdx.y * count + at] = segments.length(places[at], texts[blockIdx.y]);
}

// A `team` of threads copies each cell.
extern "C" __global__ void gather_text(SEGMENTS, const TextSlot* texts, Index team,
                                       const int* offsets, Byte* out) {
    const Index at = thread_number() / team;
    if (at >= count) return;
    const Segments segments{arena, buffers, slots};
    const Byte* from = arena + segments.text_start(places[at], texts[blockIdx.y]);
    const int* own = offsets + blockIdx.y * count + at;
    const int start = own[0], length = own[1] - start;
    for (int byte = thread_number() % team; byte < length; byte += team)
        out[start + byte] = from[byte];
}
