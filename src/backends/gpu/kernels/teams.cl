// Combining a value over a team of a group's work-items, always in the same order.

// A team has SIZE members, a power of two, which are SPACING lanes apart; this one is number `member`.
// `shared` has an element for each lane. All of the group must come here, and each gets its team's total.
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

#define COMBINE_GROUP(value, COMBINE, shared) COMBINE_TEAM(value, COMBINE, shared, LANE, GROUP_SIZE, 1)

#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))
