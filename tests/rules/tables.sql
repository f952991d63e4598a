CREATE TABLE dock (id INT PRIMARY KEY, zone VARCHAR NOT NULL, size INT);
INSERT INTO dock VALUES (1, 'east', 10), (2, 'east', NULL), (3, 'west', 4);
CREATE TABLE ride (id INT PRIMARY KEY, dock INT REFERENCES dock (id), mins INT NOT NULL);
INSERT INTO ride VALUES (11, 1, 5), (12, 1, 9), (13, NULL, 20), (14, 3, 7), (15, 3, 7);
CREATE TABLE bike (id INT PRIMARY KEY, tag INT UNIQUE, dock INT, FOREIGN KEY (dock) REFERENCES dock (id) NOT ENFORCED);
INSERT INTO bike VALUES (7, 70, 1), (8, NULL, 9), (9, NULL, NULL), (10, 80, 1);
CREATE TABLE ping AS SELECT CAST(value AS INT) AS id, CAST(value % 3 + 1 AS INT) AS dock, value % 7 AS level FROM range(2000);
