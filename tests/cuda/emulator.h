// Runs CUDA C on the host. Each thread of a block is a coroutine, which yields at a barrier.
// To expose a dependence on order, blocks run last to first, and so do the threads of odd blocks.
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#define __global__ static
#define __device__
#define __shared__
#define __launch_bounds__(...)
#define MATH(name) extern "C" float name##f(float); extern "C" double name(double);
MATH(sqrt) MATH(exp) MATH(expm1) MATH(log) MATH(log1p) MATH(tanh) MATH(floor)

template <typename T> static T min(T a, T b) { return a < b ? a : b; }
template <typename T> static T max(T a, T b) { return a > b ? a : b; }

enum { MAX_THREADS = 256, STACK_BYTES = 1 << 15, SHARED_BYTES = 1 << 17, POISON = 0xff };
enum Status { AT_BARRIER, FINISHED };
enum Fault { NONE, SHARED_OVERRUN, DIVERGENT_BARRIER };

double shared_memory[SHARED_BYTES / 8];
static struct { unsigned x; } blockIdx, threadIdx;
static struct Thread {
    jmp_buf context;
    bool is_started;
    Status status;
    char stack[STACK_BYTES];
} threads[MAX_THREADS];
static jmp_buf scheduler;
static void (*run_kernel)(void*);
static void* kernel_closure;

static void yield(Status status) {
    threads[threadIdx.x].status = status;
    if (!_setjmp(threads[threadIdx.x].context)) _longjmp(scheduler, 1);
}

static void __syncthreads() { yield(AT_BARRIER); }

static void run_thread() {
    for (;; yield(FINISHED)) run_kernel(kernel_closure);
}

// swapcontext makes a system call, so only the first switch to a thread uses a ucontext.
static void resume_thread(unsigned index) {
    Thread& thread = threads[threadIdx.x = index];
    if (_setjmp(scheduler)) return;
    if (thread.is_started) _longjmp(thread.context, 1);
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = thread.stack, context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, run_thread, 0);
    thread.is_started = true;
    setcontext(&context);
}

static bool have_same_status(Thread* first, unsigned count) {
    while (--count) if (first[count].status != first->status) return false;
    return true;
}

static Fault run_block(unsigned thread_count) {
    do {
        for (unsigned index = thread_count; index--;)
            resume_thread(blockIdx.x % 2 ? index : thread_count - 1 - index);
        if (!have_same_status(threads, thread_count)) return DIVERGENT_BARRIER;
    } while (threads->status == AT_BARRIER);
    return NONE;
}

template <typename Kernel>
static Fault run_grid(unsigned block_count, unsigned thread_count, unsigned shared_bytes, Kernel kernel) {
    kernel_closure = &kernel, run_kernel = [](void* closure) { (*(Kernel*)closure)(); };
    unsigned char* bytes = (unsigned char*)shared_memory;
    for (blockIdx.x = block_count; blockIdx.x--;) {
        memset(bytes, POISON, shared_bytes + 1024);
        if (Fault fault = run_block(thread_count)) {
            for (Thread& thread : threads) thread.is_started = false;
            return fault;
        }
        for (int n = 0; n < 1024; n++) if (bytes[shared_bytes + n] != POISON) return SHARED_OVERRUN;
    }
    return NONE;
}
