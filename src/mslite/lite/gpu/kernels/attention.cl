/* Attention in one pass over the keys, with a running maximum, so that no score is stored.
 *
 * A group takes QUERIES of one head, and SLICE features of their results. LANES threads share OWN
 * queries; each holds four of a block's scores, and then four of the features. */
#define SLICE (4 * LANES) /* also the keys of a block */
#define PITCH (SLICE + 4)
#define PASS (THREADS / LANES)
#define QUERIES (PASS * OWN)
#define FOUR_AT(room, line, k) (*(LOCAL float4 *)((LOCAL float *)room + (line) * PITCH + (k)))

FUNCTION float4 features_at(GLOBAL const float *line, int k, int count) {
  if (ALIGNED) return k < count ? FOUR_f32(line + k) : ZEROS;
  return QUAD(k < count ? line[k] : 0.0f, k + 1 < count ? line[k + 1] : 0.0f,
              k + 2 < count ? line[k + 2] : 0.0f, k + 3 < count ? line[k + 3] : 0.0f);
}

KERNEL {
  START;
  SHARED float4 queries[QUERIES * PITCH / 4], values[SLICE * PITCH / 4];
  SHARED float4 keys[(SLICE > QUERIES ? SLICE : QUERIES) * PITCH / 4]; /* then the weights */
  SHARED float4 maxima[QUERIES * LANES / 4];
  int strip = OVER_SLICES(GROUP), head = OVER_QUERY_BLOCKS(strip), at[5];
  int lane = THREAD % LANES, row = THREAD / LANES, first = (strip - head * QUERY_BLOCKS) * QUERIES;
  int feature = (GROUP - strip * SLICES) * SLICE + 4 * lane;
  walk(p, head, at);
  int query[OWN];
  float most[OWN], total[OWN];
  float4 result[OWN];
  UNROLL
  for (int i = 0; i < OWN; i++) {
    query[i] = min(first + row + i * PASS, QUERY_COUNT - 1);
    most[i] = -INFINITY, total[i] = 0.0f, result[i] = ZEROS;
  }
  AWAIT_INPUTS();

  for (int block = 0; block < KEY_COUNT; block += SLICE) {
    float scores[OWN * 4], masks[OWN * 4];
    float4 fetched[(SLICE + PASS - 1) / PASS];
    UNROLL
    for (int n = 0; n < OWN * 4; n++) {
      int key = block + lane + n % 4 * LANES;
      scores[n] = masks[n] = 0.0f;
#if HAS_MASK
      key = min(key, KEY_COUNT - 1);
      masks[n] = p->mask[at[4] + query[n / 4] * MASK_STEP + key * MASK_KEY_STEP];
#endif
    }
    UNROLL
    for (int i = 0; i * PASS < SLICE; i++) {
      int key = block + row + i * PASS;
      int count = key < KEY_COUNT ? VALUE_FEATURES : 0;
      fetched[i] = features_at(p->v + at[2] + min(key, KEY_COUNT - 1) * V_STEP, feature, count);
    }

    for (int start = 0; start < max(FEATURES, 1); start += SLICE) {
      float4 q[OWN], k[(SLICE + PASS - 1) / PASS];
      UNROLL
      for (int i = 0; i < OWN; i++) {
        q[i] = features_at(p->q + at[0] + query[i] * Q_STEP, start + 4 * lane, FEATURES);
      }
      UNROLL
      for (int i = 0; i * PASS < SLICE; i++) {
        int key = min(block + row + i * PASS, KEY_COUNT - 1);
        k[i] = features_at(p->k + at[1] + key * K_STEP, start + 4 * lane, FEATURES);
      }
      BARRIER();
      UNROLL
      for (int i = 0; i < OWN; i++) FOUR_AT(queries, row + i * PASS, 4 * lane) = q[i];
      UNROLL
      for (int i = 0; i * PASS < SLICE; i++) {
        if (row + i * PASS < SLICE) FOUR_AT(keys, row + i * PASS, 4 * lane) = k[i];
      }
      BARRIER();
#pragma unroll 4
      for (int f = 0; f < SLICE; f += 4) {
        UNROLL
        for (int n = 0; n < OWN * 4; n++) {
          scores[n] = add_dot(scores[n], FOUR_AT(queries, row + n / 4 * PASS, f),
                              FOUR_AT(keys, lane + n % 4 * LANES, f));
        }
      }
    }

    UNROLL
    for (int i = 0; i < OWN; i++) {
      float largest = most[i];
      UNROLL
      for (int j = 0; j < 4; j++) {
        float score = scores[4 * i + j] * SCALE + masks[4 * i + j];
        scores[4 * i + j] = block + lane + j * LANES < KEY_COUNT ? score : -INFINITY;
        largest = fmax(largest, scores[4 * i + j]);
      }
      ((LOCAL float *)maxima)[(row + i * PASS) * LANES + lane] = largest;
    }
    BARRIER();
    UNROLL
    for (int i = 0; i < OWN; i++) {
      float largest = -INFINITY;
      UNROLL
      for (int j = 0; j < LANES / 4; j++) {
        float4 x = maxima[(row + i * PASS) * (LANES / 4) + j];
        largest = fmax(fmax(largest, fmax(x.x, x.y)), fmax(x.z, x.w));
      }
      /* Until a query has seen a key, every weight is zero. */
      float shift = largest == -INFINITY ? 0.0f : largest, fading = exp(most[i] - shift);
      most[i] = largest, total[i] *= fading, result[i] = times(result[i], fading);
      UNROLL
      for (int j = 0; j < 4; j++) {
        ((LOCAL float *)keys)[(row + i * PASS) * PITCH + lane + j * LANES] =
            exp(scores[4 * i + j] - shift);
      }
    }
    UNROLL
    for (int i = 0; i * PASS < SLICE; i++) {
      if (row + i * PASS < SLICE) FOUR_AT(values, row + i * PASS, 4 * lane) = fetched[i];
    }
    BARRIER();
#pragma unroll 4
    for (int key = 0; key < SLICE; key += 4) {
      UNROLL
      for (int i = 0; i < OWN; i++) {
        float4 weights = FOUR_AT(keys, row + i * PASS, key);
        total[i] += (weights.x + weights.y) + (weights.z + weights.w);
        result[i] = add_scaled(result[i], FOUR_AT(values, key, 4 * lane), weights.x);
        result[i] = add_scaled(result[i], FOUR_AT(values, key + 1, 4 * lane), weights.y);
        result[i] = add_scaled(result[i], FOUR_AT(values, key + 2, 4 * lane), weights.z);
        result[i] = add_scaled(result[i], FOUR_AT(values, key + 3, 4 * lane), weights.w);
      }
    }
  }

  ADMIT_NEXT();
  UNROLL
  for (int i = 0; i < OWN; i++) {
    bool is_cleared = (CLEARS_NAN && !(total[i] > 0.0f)) || KEY_COUNT == 0;
    float4 y = is_cleared ? ZEROS : times(result[i], 1.0f / total[i]);
    float each[4] = {y.x, y.y, y.z, y.w};
    UNROLL
    for (int j = 0; j < 4; j++) {
      if (first + row + i * PASS < QUERY_COUNT && feature + j < VALUE_FEATURES) {
        p->y[at[3] + query[i] * Y_STEP + feature + j] = each[j];
      }
    }
  }
}
