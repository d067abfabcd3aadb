package codec

import "hash/crc32"

// Castagnoli is the table of CRC-32C, the checksum of everything that raftbus stores.
var Castagnoli = crc32.MakeTable(crc32.Castagnoli)
