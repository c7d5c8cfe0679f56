// FactorKind, of factors/factor_list.hpp.
#define TABLE 0
#define CLAUSE 1
#define PARITY 2
#define DISTANCE 3
