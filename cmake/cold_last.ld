/* Error paths go last. Linkers put them first, where they are read in along with the stubs that call other
   libraries. */
SECTIONS {
  .text.cold : { *(.text.unlikely .text.unlikely.*) }
} INSERT AFTER .text;
