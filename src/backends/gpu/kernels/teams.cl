// Combining a value over a team of a group's work-items, always in the same order.
//
// In COMBINE_TEAM a team has SIZE members, which are SPACING lanes apart; this one is number `member`. Both are
// powers of two, and the same in all the group. `shared` has an element for each lane. All of the group must come
// here, and each gets its team's total. It need not be a barrier.

#ifdef __OPENCL_VERSION__

#define COMBINE_TEAM(value, COMBINE, shared, member, SIZE, SPACING)                       \
  if ((SIZE) > 1) {                                                                       \
    shared[LANE] = value;                                                                 \
    BARRIER();                                                                            \
    for (i32 reach = (SIZE) / 2; reach > 0; reach /= 2) {                                 \
      if ((member) < reach) {                                                             \
        shared[LANE] = COMBINE(shared[LANE], shared[LANE + reach * (SPACING)]);           \
      }                                                                                   \
      BARRIER();                                                                          \
    }                                                                                     \
    value = shared[LANE - (member) * (SPACING)];                                          \
    BARRIER();                                                                            \
  }

#else

#define WARP 32
#define WHOLE_WARP 0xffffffffu

// Shuffles leave each warp's part of a team in its first member. If the team spans warps, every member then
// combines those parts. COMBINE may repeat or skip an argument, so no shuffle is one.
#define COMBINE_TEAM(value, COMBINE, shared, member, SIZE, SPACING)                       \
  if ((SIZE) > 1) {                                                                       \
    const i32 team_span = (SIZE) * (SPACING), team_lead = LANE - (member) * (SPACING);    \
    UNROLL for (i32 reach = WARP / 2; reach >= (SPACING); reach /= 2) {                   \
      if (reach >= team_span) continue;                                                   \
      const auto further = __shfl_down_sync(WHOLE_WARP, value, reach);                    \
      value = COMBINE(value, further);                                                    \
    }                                                                                     \
    if (team_span <= WARP) {                                                              \
      value = __shfl_sync(WHOLE_WARP, value, team_lead % WARP);                           \
    } else {                                                                              \
      const i32 apart = (SPACING) > WARP ? (SPACING) : WARP;                              \
      shared[LANE] = value;                                                               \
      BARRIER();                                                                          \
      value = shared[team_lead];                                                          \
      for (i32 at = apart; at < team_span; at += apart)                                   \
        value = COMBINE(value, shared[team_lead + at]);                                   \
      BARRIER();                                                                          \
    }                                                                                     \
  }

#endif

#define COMBINE_GROUP(value, COMBINE, shared) COMBINE_TEAM(value, COMBINE, shared, LANE, GROUP_SIZE, 1)

#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))
