-- nsys leaves deferred ranges (type 60 here) without the name that their payload holds.
SELECT eventType, domainId > 0 AS in_domain, CASE WHEN eventType != 60 THEN text END AS name, count(*) AS events,
  sum(end < (SELECT start FROM NVTX_EVENTS WHERE eventType = 76)) AS closed
FROM NVTX_EVENTS GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
