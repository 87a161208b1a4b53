// Kernels of exact and of sparse sums. _kernels.py says what each computes.

typedef long long Index;

// A block of 256 threads turns a patch of 128 rows by 64 columns, by way of shared memory.
extern "C" __global__ void put_turned(const signed char* piece, Index rows, Index columns,
                                      Index flip, signed char* panel, Index pitch, double* sums,
                                      double* squares) {
    constexpr int HEIGHT = 128, WIDTH = 64, THREADS = 256;
    __shared__ signed char patch[WIDTH][HEIGHT + 4];  // the padding spreads a row over the banks
    const Index patches = (columns + WIDTH - 1) / WIDTH;
    const Index top = blockIdx.x / patches * HEIGHT, left = blockIdx.x % patches * WIDTH;
    const int height = min(Index(HEIGHT), rows - top), width = min(Index(WIDTH), columns - left);

    const int column = threadIdx.x % WIDTH;
    if (column < width) {
        int sum = 0, square = 0;
#pragma unroll 8
        for (int row = threadIdx.x / WIDTH; row < height; row += THREADS / WIDTH) {
            const int value = piece[(top + row) * columns + left + column] ^ int(flip);
            patch[column][row] = value;
            sum += value;
            square += value * value;
        }
        atomicAdd(sums + left + column, double(sum));
        atomicAdd(squares + left + column, double(square));
    }
    __syncthreads();
    const int row = threadIdx.x % HEIGHT;
    if (row >= height) return;
    for (int each = threadIdx.x / HEIGHT; each < width; each += THREADS / HEIGHT)
        panel[(left + each) * pitch + top + row] = patch[each][row];
}

// `product` is `side` by `width`, and the tiles lie side by side over it.
extern "C" __global__ void add_product(const int* product, Index side, Index width, double* tiles) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, length = side;
    const unsigned row = i / unsigned(width), column = i % unsigned(width);
    if (row < length) tiles[(column / length * side + row) * side + column % length] += product[i];
}

// `lanes` threads take each term. Terms that run together share a few rows of the tiles, which
// therefore stay in the cache.
extern "C" __global__ void add_terms(const double* values, const double* partner_values,
                                     const int* columns, const int* firsts, const int* stops,
                                     const int* partner_columns, Index count, Index lanes,
                                     Index across, Index triangle, Index side, double* tiles) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, length = side;
    const unsigned term = i / unsigned(lanes), lane = i % unsigned(lanes);
    if (term >= count) return;
    const Index strip = columns[term] / length, row = columns[term] % length;
    const Index first_tile = triangle ? strip * (strip + 1) / 2 : (strip - across) * across;
    double* sums = tiles + (first_tile * side + row) * side;
    const double value = values[term];
    for (int partner = firsts[term] + lane, stop = stops[term]; partner < stop; partner += lanes) {
        const unsigned other = partner_columns[partner];
        atomicAdd(sums + other / length * side * side + other % length,
                  value * partner_values[partner]);
    }
}

extern "C" __global__ void centre_tile(double* tile, Index side, const double* down_moves,
                                       const double* down_sums, const double* across_moves,
                                       const double* across_sums, Index rows, Index centred) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned row = i / unsigned(side), column = i % unsigned(side);
    if (row >= side) return;
    const double total = down_sums[row], mean = centred ? total / rows : 0;
    const double other_move = across_moves[column], other_total = across_sums[column];
    const double moved = down_moves[row] * (other_total + rows * other_move) + other_move * total;
    tile[i] = (tile[i] - moved) - mean * other_total;
}
