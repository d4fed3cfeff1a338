// The part of ggml that we call. Python hands us the addresses, so that the library links to nothing and
// cannot pull in a second ggml.
#pragma once

#include "ggml-cpu.h"

#define GGML_FUNCTIONS(X)                                                                                    \
    X(backend_buffer_is_host)                                                                                \
    X(backend_cpu_set_abort_callback)                                                                        \
    X(backend_cpu_set_n_threads)                                                                             \
    X(custom_4d)                                                                                             \
    X(free)                                                                                                  \
    X(get_type_traits)                                                                                       \
    X(get_type_traits_cpu)                                                                                   \
    X(graph_add_node)                                                                                        \
    X(graph_clear)                                                                                           \
    X(graph_compute)                                                                                         \
    X(graph_n_nodes)                                                                                         \
    X(graph_nodes)                                                                                           \
    X(graph_plan)                                                                                            \
    X(init)                                                                                                  \
    X(nbytes)                                                                                                \
    X(new_graph_custom)                                                                                      \
    X(threadpool_free)                                                                                       \
    X(threadpool_new)                                                                                        \
    X(threadpool_params_init)

#define DECLARE(name) __typeof__(ggml_##name) *name;
extern struct Ggml {
    GGML_FUNCTIONS(DECLARE)
} ggml;
#undef DECLARE

typedef struct ggml_tensor Tensor;

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL(a, b) (((a) + (b) - 1) / (b))

static inline int64_t elements(const Tensor *t) { return t->ne[0] * t->ne[1] * t->ne[2] * t->ne[3]; }

static inline void *row_at(const Tensor *t, int64_t i1, int64_t i2, int64_t i3) {
    return (char *)t->data + i1 * t->nb[1] + i2 * t->nb[2] + i3 * t->nb[3];
}

static inline bool has_float_rows(const Tensor *t) {
    return t->type == GGML_TYPE_F32 && t->nb[0] == sizeof(float);
}
