/* The C runtime's start-up files may refer to their own. */
SECTIONS { /DISCARD/ : { EXCLUDE_FILE(*crt*.o) *(.eh_frame) } } INSERT AFTER .text;
