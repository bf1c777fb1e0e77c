-- nsys records only some functions, so the test compares the rows that nsys has. glClearColor only sets state.
SELECT 'call' AS kind, value AS name, eventClass AS class, count(*) AS count
FROM OPENGL_API JOIN StringIds ON StringIds.id = nameId WHERE value != 'glClearColor' GROUP BY 2, 3
UNION ALL
SELECT 'group', value, KHR_DEBUG_EVENTS.id, count(*) FROM KHR_DEBUG_EVENTS JOIN StringIds ON StringIds.id = textId
WHERE eventClass = 62 GROUP BY 2, 3
ORDER BY 1, 2
