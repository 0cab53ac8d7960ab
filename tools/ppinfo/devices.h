/* The host's devices, as a table or as JSON. */
#pragma once

#include "json.h"
#include "system/devices.h"

void print_devices(const struct ppi_devices *devices);
void write_devices(const struct ppi_devices *devices, struct json *json);

/* Writes the device's addresses as the JSON array "addresses". */
void write_addresses(const struct ppi_device *device, struct json *json);
