/* Stands in for NVIDIA's libnvidia-ml. Tests set `driver` through ctypes; see nvml_stand_in.py. */

#include <string.h>

typedef unsigned long long u64;

enum { MEMORY_V2, MEMORY_V1, NAME, PCI, CLOCK, USE, PROCESSES, HANDLE, CALLS };
enum { SUCCESS = 0, INSUFFICIENT_SIZE = 7 };

typedef struct {
    char name[64], uuid[64];
    u64 total, free, process_bytes;
    unsigned bus, clock_mhz, bus_bits, busy, pid;
    int errors[CALLS]; /* what each call returns */
} Card;

struct {
    int init_error;
    unsigned count;
    Card cards[4];
} driver;

typedef struct { u64 total, free, used; } Memory;
typedef struct { unsigned version; u64 total, reserved, free, used; } Memory2;
typedef struct { char legacy_id[16]; unsigned domain, bus, device; } Pci;
typedef struct { unsigned pid; u64 bytes; } Process;

int nvmlInitWithFlags(unsigned flags) { return driver.init_error; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = driver.count;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card **card) {
    *card = &driver.cards[index];
    return (*card)->errors[HANDLE];
}

int nvmlDeviceGetName(Card *card, char *name, unsigned size) {
    strncpy(name, card->name, size);
    return card->errors[NAME];
}

int nvmlDeviceGetUUID(Card *card, char *uuid, unsigned size) {
    strncpy(uuid, card->uuid, size);
    return card->errors[NAME];
}

int nvmlDeviceGetMemoryInfo(Card *card, Memory *memory) {
    *memory = (Memory){card->total, card->free, card->total - card->free};
    return card->errors[MEMORY_V1];
}

int nvmlDeviceGetMemoryInfo_v2(Card *card, Memory2 *memory) {
    *memory = (Memory2){memory->version, card->total, 0, card->free, card->total - card->free};
    return card->errors[MEMORY_V2];
}

int nvmlDeviceGetPciInfo_v3(Card *card, Pci *pci) {
    pci->bus = card->bus;
    return card->errors[PCI];
}

int nvmlDeviceGetMaxClockInfo(Card *card, unsigned kind, unsigned *mhz) {
    *mhz = card->clock_mhz;
    return card->errors[CLOCK];
}

int nvmlDeviceGetMemoryBusWidth(Card *card, unsigned *bits) {
    *bits = card->bus_bits;
    return card->errors[CLOCK];
}

int nvmlDeviceGetUtilizationRates(Card *card, unsigned *gpu_and_memory) {
    gpu_and_memory[0] = card->busy;
    return card->errors[USE];
}

int nvmlDeviceGetComputeRunningProcesses_v3(Card *card, unsigned *count, Process *processes) {
    if (card->errors[PROCESSES] || !card->pid) return card->errors[PROCESSES];
    *count = 1;
    if (!processes) return INSUFFICIENT_SIZE;
    processes[0] = (Process){card->pid, card->process_bytes};
    return SUCCESS;
}
