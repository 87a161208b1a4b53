"""R-MAT edges with Graph500's quadrant odds and scrambled ids, the same on every call."""

PIECE = 1 << 26  # edges


def pieces(xp, scale, degree=16):
    random, count = xp.random.default_rng(0), degree << scale
    names = xp.argsort(random.random(1 << scale)).astype("uint32")
    for start in range(0, count, PIECE):
        source, target = xp.zeros((2, min(PIECE, count - start)), "uint32")
        for _ in range(scale):
            draw = random.random(len(source), dtype="float32")
            source = source << 1 | (draw >= 0.76)
            target = target << 1 | ((draw >= 0.57) ^ (draw >= 0.76) ^ (draw >= 0.95))
        yield xp.stack([names[source], names[target]], axis=1)


def distinct(xp, keys):
    keys.sort()
    return keys[xp.concatenate([xp.ones(1, bool), keys[1:] != keys[:-1]])]
