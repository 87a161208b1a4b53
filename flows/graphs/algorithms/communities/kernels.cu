// The kernels of communities. _kernels.py says what each computes, and _state.py gives the layouts.

#include "../../engine/groups.cuh"
#include "../../rows/rows.cuh"

enum { MOVE, REFINE, SPREAD };
constexpr int SHARED_SLOTS = WARPS * (SHORT + SHORT / 2);

constexpr double ANY = double(Index(1) << 61);  // no total is more

struct Move {
    unsigned label, node;
    Index most;
};

struct Choice {
    double gain;
    unsigned label;
};

__device__ Choice better(Choice one, Choice other) {
    return other.gain > one.gain || (other.gain == one.gain && other.label < one.label) ? other : one;
}

// With no fused multiply-add, so that it rounds as the CPU does.
__device__ double gain_of(Sum weight, double cost, Index total) {
    return __dsub_rn(double(weight), __dmul_rn(cost, double(total)));
}

extern "C" __global__ void __launch_bounds__(THREADS)
    choose(ROWS, unsigned* spare_keys, Sum* spare_sums, Index spare_slots, Index nodes,
           const unsigned* __restrict__ labels, const unsigned* __restrict__ communities,
           const Index* __restrict__ volumes, const Index* __restrict__ totals,
           const unsigned char* __restrict__ active, unsigned char* woken, unsigned* firsts, Move* moves,
           Bits* count, Index rule, double penalty, double unit, Index wakes, Index salt, Index number, Index turns) {
    __shared__ unsigned shared_keys[SHARED_SLOTS];
    __shared__ Sum shared_sums[SHARED_SLOTS];
    const auto hash = [&](unsigned node) { return Index(mix_bits(salt + node) >> 1); };
    const auto chooses = [&](unsigned node) { return (hash(node) & turns - 1) == number && active[node]; };
    Bits gains = 0;

    const auto decide = [&](Team team, Row row, unsigned* keys, Sum* sums, unsigned capacity) {
        const unsigned node = row.node, own = labels[node], community = communities[node];
        const Index volume = volumes[node], others = totals[own] - volume;
        for (unsigned slot = team.rank; slot < capacity; slot += team.size) keys[slot] = EMPTY, sums[slot] = 0;
        team.sync();

        // Two entries at a time, so that their loads overlap.
        Sum kept = 0;  // the weight to its own label
        for (Index entry = team.rank; entry < row.length; entry += 2 * team.size) {
            unsigned found[2];
            Sum weights[2];
#pragma unroll
            for (int step = 0; step < 2; step++) {
                const bool inside = entry + step * team.size < row.length;
                found[step] = inside ? row.neighbour(entry + step * team.size) : EMPTY;
                weights[step] = inside ? row.weight(entry + step * team.size) : 0;
            }
#pragma unroll
            for (unsigned& each : found) {
                const bool counts = each != EMPTY && (rule != REFINE || communities[each] == community);
                each = counts ? labels[each] : EMPTY;
            }
#pragma unroll
            for (int step = 0; step < 2; step++) {
                if (found[step] == own) kept += weights[step];
                else if (found[step] != EMPTY)
                    atomicAdd(sums + claim_slot(keys, capacity, nodes, found[step]), weights[step]);
            }
        }
        kept = team.sum(kept);
        team.sync();

        const double cost = __dmul_rn(penalty, double(volume)), staying = gain_of(kept, cost, others);
        Choice best{-__longlong_as_double(0x7ff0000000000000), EMPTY};
        for (unsigned slot = team.rank; slot < capacity; slot += team.size) {
            const unsigned label = keys[slot];
            if (label == EMPTY || double(sums[slot]) < staying || (rule == REFINE && chooses(label))) continue;
            best = better(best, {gain_of(sums[slot], cost, totals[label]), label});
        }
        best = team.reduce(best, better);
        if (rule == MOVE && max(best.gain, staying) < 0) {
            const unsigned unused = totals[node] == 0 ? node : (hash(node) >> 16) % nodes;
            if (totals[unused] == 0) best = {0, unused};
        }
        if (best.gain > staying || (rule == SPREAD && best.gain == staying && best.label < own)) {
            if (team.rank == 0) {
                const double spare = cost ? min(2 * __dsub_rn(best.gain, staying) / cost, ANY) : ANY;
                moves[atomicAdd(count, 1)] = {best.label, node, totals[best.label] + volume + Index(spare)};
                gains += Index(__dsub_rn(best.gain, staying) / unit);
            }
            for (Index entry = team.rank; wakes && entry < row.length; entry += team.size) {
                const unsigned neighbour = row.neighbour(entry);
                if (rule == SPREAD || labels[neighbour] != best.label) woken[neighbour] = 1;
            }
        }
        team.sync();
    };

    for_each_row(OWN_ROWS, chooses, [&](Team team, Row row) {
        // A sparser table has shorter searches.
        const Index room = team.size * (SHARED_SLOTS / THREADS), length = row.length;
        if (capacity_for(length, nodes) <= room)
            return decide(team, row, team.part(shared_keys), team.part(shared_sums),
                          min(min(room, nodes), 2 * length));
        const Index base = blockIdx.x * spare_slots;
        decide(team, row, spare_keys + base, spare_sums + base, min(spare_slots, 3 * length));
    });
    gains = Team(32).sum(gains);
    if (gains && threadIdx.x % 32 == 0) atomicAdd(count + 1, gains);
}

// Its steps: add up what each label would get, decide, and move.
extern "C" __global__ void apply(Index count, Move* moves, Index rule, Index step, unsigned* labels,
                                 const Bits* volumes, Bits* totals, unsigned char* active,
                                 unsigned char* woken, unsigned* firsts) {
    if (thread_number() >= count) return;
    const auto [label, node, most] = moves[thread_number()];
    if (rule == SPREAD) {
        labels[node] = label;
    } else if (step == 0) {
        atomicAdd(totals + label, volumes[node]);
        atomicMin(firsts + label, node);
    } else if (step == 1) {
        moves[thread_number()].most = totals[label] <= most || firsts[label] == node;
    } else {
        firsts[label] = EMPTY;
        atomicAdd(totals + (most ? labels[node] : label), -volumes[node]);
        if (most) labels[node] = label;
        else woken[node] = 1;
        if (most && rule == REFINE) active[node] = active[label] = 0;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    weigh(ROWS, const unsigned* labels, Index has_labels, Bits* weights) {
    const auto all = [](unsigned) { return true; };
    for_each_row(OWN_ROWS, all, [&](Team team, Row row) {
        Sum total = 0;
        for (Index entry = team.rank; entry < row.length; entry += team.size)
            if (!has_labels || labels[row.neighbour(entry)] != labels[row.node]) total += row.weight(entry);
        total = team.sum(total);
        if (team.rank == 0) weights[row.node] += total;
    });
}
