WITH calls AS (
    SELECT globalTid, textId, remoteRank AS other, tag, size, NULL AS received FROM MPI_P2P_EVENTS
    UNION ALL SELECT globalTid, textId, rootRank, NULL, size, recvSize FROM MPI_COLLECTIVES_EVENTS
    UNION ALL SELECT globalTid, textId, NULL, NULL, NULL, NULL FROM MPI_START_WAIT_EVENTS
    UNION ALL SELECT globalTid, textId, NULL, NULL, NULL, NULL FROM MPI_OTHER_EVENTS)
SELECT value AS name, rank, other, count(*) AS calls, sum(tag) AS tags, sum(size) AS size, sum(received) AS received
FROM calls JOIN StringIds ON id = textId JOIN MPI_RANKS USING (globalTid)
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
