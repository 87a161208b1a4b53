// Kernels over whole rows. _blocks.py gives the layouts. Include groups.cuh first.

#ifndef WIDTH
#define WIDTH 1
#endif

typedef unsigned long long Bits;
#if WIDTH == 3
typedef Bits Sum;
#else
typedef unsigned Sum;  // rows are this narrow only if all their weights together fit
#endif

constexpr unsigned EMPTY = ALL;
constexpr int SHORT = 256, WARPS = THREADS / 32;

// A launch takes the rows of more than `shortest` entries, and up to `longest`.
#define ROWS                                                                                       \
    const Index *__restrict__ starts, const unsigned *__restrict__ entries, Index first, Index last, \
        unsigned *queue, Index shortest, Index longest
#define OWN_ROWS starts, entries, first, last, queue, shortest, longest

struct Row {
    const unsigned* words;
    unsigned node, length;

    __device__ Row(const Index* starts, const unsigned* entries, Index first, unsigned node)
        : words(entries + WIDTH * (starts[node] - starts[first])), node(node),
          length(starts[Index(node) + 1] - starts[node]) {}

    __device__ unsigned neighbour(Index entry) const { return words[WIDTH * entry]; }

    __device__ Sum weight(Index entry) const {
        if (WIDTH == 1) return 1;
        const Bits low = words[WIDTH * entry + 1];
        return WIDTH == 2 ? low : low | Bits(words[WIDTH * entry + 2]) << 32;
    }
};

// The threads that share a row: a warp or a block. All of them must make every call.
struct Team {
    unsigned size, rank;

    __device__ Team(unsigned size) : size(size), rank(threadIdx.x % size) {}

    __device__ void sync() const { size == 32 ? __syncwarp() : __syncthreads(); }

    // This team's part of an array in shared memory.
    template <class T, int COUNT> __device__ T* part(T (&shared)[COUNT]) const {
        return shared + threadIdx.x / size * (COUNT / WARPS);
    }

    // Every thread gets the result.
    template <class T, class Join> __device__ T reduce(T value, Join join) const {
        for (int reach = 16; reach; reach /= 2) {
            unsigned words[sizeof(T) / 4];
            memcpy(words, &value, sizeof(T));
            for (unsigned& word : words) word = __shfl_xor_sync(ALL, word, reach);
            T other;
            memcpy(&other, words, sizeof(T));
            value = join(value, other);
        }
        if (size == 32) return value;
        __shared__ T warps[WARPS];
        __syncthreads();
        if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
        __syncthreads();
        value = warps[0];
        for (int warp = 1; warp < WARPS; warp++) value = join(value, warps[warp]);
        return value;
    }

    template <class T> __device__ T sum(T value) const {
        return reduce(value, [](T one, T other) { return one + other; });
    }
};

// `work(team, row)` for each node that is `wanted(node)`. The first launch asks, gives each short
// row to a warp, and lists the long ones for the blocks of later launches.
template <class Wanted, class Work> __device__ void for_each_row(ROWS, Wanted wanted, Work work) {
    if (shortest) {
        for (unsigned place = blockIdx.x; place < queue[0]; place += gridDim.x) {
            const Row row(starts, entries, first, queue[1 + place]);
            if (shortest < row.length && row.length <= longest) work(Team(THREADS), row);
        }
        return;
    }
    const Index node = last - 1 - thread_number();
    const bool mine = node >= first && wanted(unsigned(node));
    const bool is_long = mine && starts[node + 1] - starts[node] > SHORT;
    if (is_long) queue[1 + atomicAdd(queue, 1)] = node;
    for (unsigned rest = __ballot_sync(ALL, mine && !is_long); rest; rest &= rest - 1)
        work(Team(32), Row(starts, entries, first, node + threadIdx.x % 32 + 1 - __ffs(rest)));
}

// The slots of a table for so many keys. With one for each node, a key is its own slot.
__device__ inline unsigned capacity_for(Index length, Index nodes) {
    return min(length + length / 2, nodes);
}

__device__ inline unsigned slot_for(unsigned key, unsigned capacity) {
    return __umulhi(key * 0x9e3779b1, capacity);
}

// The key's slot in a table that other threads are filling too.
__device__ inline unsigned claim_slot(unsigned* keys, unsigned capacity, Index nodes, unsigned key) {
    if (capacity >= nodes) return keys[key] = key;
    for (unsigned slot = slot_for(key, capacity);; slot = slot + 1 < capacity ? slot + 1 : 0) {
        const unsigned found = atomicCAS(keys + slot, EMPTY, key);
        if (found == EMPTY || found == key) return slot;
    }
}
