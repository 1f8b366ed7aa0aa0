-- The records of a made-up plant.
create table alarms (machine text, raised text, code text);
insert into alarms values
    ('pump-1', '2025-02-03 08:15', 'E11'),
    ('pump-1', '2025-03-18 14:02', 'E23'),
    ('pump-2', '2025-03-17 06:40', 'E35'),
    ('pump-3', '2025-03-19 22:31', 'E99');

create table repairs (machine text, done text, code text, action text);
insert into repairs values
    ('pump-2', '2024-06-11', 'E23', 'Greased both bearings'),
    ('pump-1', '2024-11-25', 'E23', 'Replaced the drive-end bearing'),
    ('pump-1', '2025-02-03', 'E11', 'Cleaned the strainer');
