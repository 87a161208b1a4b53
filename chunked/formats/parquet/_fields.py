"""The ids of fields in parquet.thrift, by the struct that they belong to."""


class FileMetaData:
    ROWS, ROW_GROUPS, CREATED_BY = 3, 4, 6


class RowGroup:
    COLUMNS, SIZE, ROWS, SORTING, OFFSET, STORED_SIZE, ORDINAL = 1, 2, 3, 4, 5, 6, 7


class ColumnChunk:
    OFFSET, METADATA = 2, 3  # those after it locate page indexes


class ColumnMetaData:
    VALUES, SIZE, STORED_SIZE, STATISTICS = 5, 6, 7, 12
    DATA_OFFSET, INDEX_OFFSET, DICTIONARY_OFFSET, BLOOM_FILTER_OFFSET = 9, 10, 11, 14


class PageHeader:
    TYPE, SIZE, STORED_SIZE, CHECKSUM, DATA_PAGE = 1, 2, 3, 4, 5


class DataPageHeader:
    VALUES, ENCODING, DEFINITION_ENCODING, REPETITION_ENCODING = 1, 2, 3, 4


class SortingColumn:
    LEAF, DESCENDING, NULLS_FIRST = 1, 2, 3
