-- nsys records only some functions, so the test compares the rows that nsys has.
SELECT 'call' AS kind, value AS name, eventClass AS class, count(*) AS count
FROM VULKAN_API JOIN StringIds ON StringIds.id = nameId WHERE eventClass IN (53, 66) GROUP BY 2, 3
UNION ALL
SELECT 'label', value, NULL, count(*) FROM VULKAN_DEBUG_API AS begun JOIN StringIds ON StringIds.id = begun.textId
JOIN VULKAN_DEBUG_API AS ended USING (globalTid, correlationId) WHERE ended.textId IS NULL GROUP BY 2
ORDER BY 1, 2
