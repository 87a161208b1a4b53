// The search's kernels. _kernels.py says what each computes, and _state.py gives the layouts.

#include "../../engine/groups.cuh"

// Distances are never negative, so their bits are in the same order as they are.
#ifdef WEIGHT
typedef double Distance;
typedef unsigned long long Bits;
constexpr Bits UNREACHED = 0x7ff0000000000000;
__device__ Bits bits_of(Distance distance) { return __double_as_longlong(distance); }
#else
typedef unsigned Distance, Bits;
constexpr Bits UNREACHED = ALL;
__device__ Bits bits_of(Distance distance) { return distance; }
#endif

struct Row { Index first_edge, first_group, edges, rows, nbytes, mask, address; };
struct Counts { unsigned long long rounds, reached, size, queued, near, moved, lacking; };
struct Limits { double limit, reach; };
constexpr unsigned WAITS = ALL;

#define STATE                                                                                      \
    Distance *distances, unsigned *even_queue, unsigned *odd_queue, const Index *ends,             \
        unsigned *queued, unsigned *lowered, const Row *table, unsigned char *wanted,              \
        Counts *counts, const Limits *limits

// The compiler joins a warp's increments of one counter into a single atomic.
__device__ void append(unsigned vertex, Counts* counts, unsigned* following) {
    following[atomicAdd(&counts->queued, 1)] = vertex;
}

extern "C" __global__ void select_near(STATE) {
    unsigned* frontier = counts->rounds % 2 ? odd_queue : even_queue;
    unsigned* following = counts->rounds % 2 ? even_queue : odd_queue;
    const Index size = counts->size;
    for (Index place = thread_number(); place < size; place += gridDim.x * THREADS) {
        const unsigned vertex = frontier[place];
        if (distances[vertex] > limits->limit) {
            append(vertex, counts, following);
            frontier[place] = WAITS;
        } else {
            atomicAnd(queued + vertex / 32, ~(1u << vertex % 32));
            atomicAdd(&counts->near, 1);
        }
    }
}

extern "C" __global__ void end_round(Counts* counts, Limits* limits) {
    const auto size = counts->size, near = counts->near;
    if (!size) return;
    const bool few = 4 * near < size;
    if (counts->moved && few) limits->reach *= 2;
    if (counts->moved && 4 * near > 3 * size) limits->reach = max(limits->reach / 2, 1e-300);
    if (few) limits->limit += limits->reach;
    *counts = {counts->rounds + 1, counts->reached, counts->queued, 0, 0, few, 0};
}

// A warp for each of a vertex's rows, 32 of its edges at a step.
extern "C" __global__ void follow(STATE, Index partitions, Index vertices, Index layers, Index only,
                                  Index only_address, Index low, Index high) {
    const unsigned* frontier = counts->rounds % 2 ? odd_queue : even_queue;
    unsigned* following = counts->rounds % 2 ? even_queue : odd_queue;
    const Index size = counts->size, warps = gridDim.x * (THREADS / 32);
    for (Index place = thread_number() / 32; place < size * layers; place += warps) {
        const unsigned vertex = frontier[place < size ? place : place - size];
        if (vertex < low || vertex >= high) continue;
        const Index own = place < size ? vertex : vertices + vertex, stop = ends[own];
        Index start = own ? ends[own - 1] : 0, index = 0;
        const Distance distance = distances[vertex];
        for (Index span = partitions; span > 1; span -= span / 2)
            if (table[index + span / 2].first_edge <= start) index += span / 2;

        while (start < stop) {
            if (start == table[index].first_edge + table[index].edges) index++;
            const Row row = table[index];
            const Index number = (start - row.first_edge) / GROUP;
            const int first = (start - row.first_edge) % GROUP;
            const int last = min(min(stop - start + first, Index(GROUP)), row.edges - number * GROUP);
            start += last - first;

            const Index address = only < 0 ? row.address : index == only ? only_address : 0;
            if (!address && only < 0) wanted[row.first_group + number] = counts->lacking = 1;
            if (!address) continue;
            const unsigned* packed = reinterpret_cast<const unsigned*>(address);
            Group group(packed, row.edges, row.rows, row.mask, number);
            group.skip(first / 32);
            for (int step = first / 32; 32 * step < last; step++) {
                const unsigned neighbour = group.next_source(step);
                const int edge = 32 * step + group.lane;
                if (edge < first || edge >= last || group.removed >> step & 1) continue;
                const Distance offer = distance + weight_of(packed, row.nbytes, number * GROUP + edge);
                if (!(offer < distances[neighbour])) continue;
                const Bits before = atomicMin(reinterpret_cast<Bits*>(distances + neighbour), bits_of(offer));
                if (before == UNREACHED) atomicAdd(&counts->reached, 1);
                if (bits_of(offer) >= before) continue;
                const unsigned word = neighbour / 32, bit = 1u << neighbour % 32;
                atomicOr(lowered + word, bit);
                if (!(atomicOr(queued + word, bit) & bit)) append(neighbour, counts, following);
            }
        }
    }
}
