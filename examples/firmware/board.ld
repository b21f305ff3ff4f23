/* The memory of qemu's mps2-an386. */
MEMORY {
  flash (rx) : ORIGIN = 0x00000000, LENGTH = 4M
  ram (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}
ENTRY(reset)

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(8); } > flash
  .data : { data_start = .; *(.data*) . = ALIGN(8); data_end = .; } > ram AT > flash
  .bss : { *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; } > ram
  /DISCARD/ : { *(.ARM.exidx*) }
}
data_image = LOADADDR(.data);
stack_top = ORIGIN(ram) + LENGTH(ram);
