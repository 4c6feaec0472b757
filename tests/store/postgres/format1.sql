-- A log of format 1, from pg_dump --no-owner --rows-per-insert. Never regenerate it.
SET check_function_bodies = false;
CREATE SCHEMA capstan_fleet_prod_018ce34fe3d5717a;
CREATE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.check_added() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'capstan_fleet_prod_018ce34fe3d5717a', 'pg_temp'
    AS $$
DECLARE
    head bigint := hold_log();
BEGIN
    IF TG_TABLE_NAME = 'events' AND EXISTS (SELECT FROM changed WHERE seq <= head) THEN
        RAISE 'the log is append-only';
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.check_dropped() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'capstan_fleet_prod_018ce34fe3d5717a', 'pg_temp'
    AS $$
BEGIN
    IF EXISTS (SELECT FROM changed JOIN chains USING (retention) WHERE seq > dropped_through) THEN
        RAISE 'the log is append-only';
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.count_bytes() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'capstan_fleet_prod_018ce34fe3d5717a', 'pg_temp'
    AS $$
DECLARE
    total bigint;
BEGIN
    CASE TG_TABLE_NAME
        WHEN 'events' THEN total := sum(length(body) + length(subjects) + 120) FROM changed;
        WHEN 'names' THEN total := sum(2 * octet_length(name) + 120) FROM changed;
        WHEN 'postings' THEN total := sum(length(members) + 100) FROM changed;
        WHEN 'checkpoints' THEN total := sum(length(body) + 150) FROM changed;
    END CASE;
    UPDATE log SET bytes = bytes + CASE TG_OP WHEN 'INSERT' THEN total ELSE -total END
    WHERE total IS NOT NULL;
    RETURN NULL;
END $$;
CREATE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.hold_log() RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'capstan_fleet_prod_018ce34fe3d5717a', 'pg_temp'
    AS $$
DECLARE
    held log;
BEGIN
    SELECT * INTO STRICT held FROM log FOR UPDATE;
    IF held.writer IS DISTINCT FROM current_setting('capstan.writer', true) THEN
        RAISE 'the log is append-only, and only for its current writer' USING ERRCODE = 'CP001';
    END IF;
    RETURN held.head_seq;
END $$;
CREATE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.refuse() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE 'the log is append-only';
END $$;
CREATE TABLE capstan_fleet_prod_018ce34fe3d5717a.chains (
    retention smallint NOT NULL,
    dropped_through bigint NOT NULL,
    swept_through bigint NOT NULL,
    base_link bytea NOT NULL,
    head_link bytea NOT NULL
);
CREATE TABLE capstan_fleet_prod_018ce34fe3d5717a.checkpoints (
    seq bigint NOT NULL,
    "time" bigint NOT NULL,
    links bytea NOT NULL,
    digest bytea NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE ONLY capstan_fleet_prod_018ce34fe3d5717a.checkpoints ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE TABLE capstan_fleet_prod_018ce34fe3d5717a.events (
    seq bigint NOT NULL,
    "time" bigint NOT NULL,
    type bigint NOT NULL,
    version bigint NOT NULL,
    retention smallint NOT NULL,
    subjects bytea NOT NULL,
    decision bigint,
    trace text,
    link bytea NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE capstan_fleet_prod_018ce34fe3d5717a.log (
    id text NOT NULL,
    origin text,
    head_seq bigint NOT NULL,
    head_time bigint,
    writing integer NOT NULL,
    format integer NOT NULL,
    cluster text NOT NULL,
    writer text NOT NULL,
    bytes bigint NOT NULL
);
CREATE TABLE capstan_fleet_prod_018ce34fe3d5717a.names (
    id bigint NOT NULL,
    role smallint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    uses bigint DEFAULT 0 NOT NULL
);
ALTER TABLE capstan_fleet_prod_018ce34fe3d5717a.names ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME capstan_fleet_prod_018ce34fe3d5717a.names_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE capstan_fleet_prod_018ce34fe3d5717a.postings (
    segment bigint NOT NULL,
    retention smallint NOT NULL,
    name bigint NOT NULL,
    members bytea NOT NULL
);
INSERT INTO capstan_fleet_prod_018ce34fe3d5717a.chains VALUES
	(0, 7650, 7650, '\xb09ac3450a54ce9feea0196d926ea376', '\x7bdd59cd59b529fe30c91918442746cc'),
	(1, 7650, 7650, '\xd6629aa94b7374cf09c580e6ec63e41a', '\x9a394da00ec492560e18ff3bb35e0279');
INSERT INTO capstan_fleet_prod_018ce34fe3d5717a.checkpoints VALUES
	(7650, 1767455100000000, '\xb09ac3450a54ce9feea0196d926ea376d6629aa94b7374cf09c580e6ec63e41a', '\xf7c609b686ec9f057fd7025c1c440b17d8597057fcd21263ce33d38d26609d08', '\x28b52ffd201081000073746174652061667465722037363530'),
	(7690, 1767456300000000, '\x0c3bf2cac7493db921e7192f904bfc1b84c74caca9f759a1a8746ef9c32d29a8', '\xc16899a0b1214736875035bd54f7a451a80dc4c68b651e17b7388fac83c4ad1b', '\x28b52ffd201081000073746174652061667465722037363930');
INSERT INTO capstan_fleet_prod_018ce34fe3d5717a.events VALUES
	(7651, 1767455100000000, 1, 1, 0, '\x920304', 7650, NULL, '\x858e6f68b7af81860d6b820896c12489', '\x7b22736571223a373635317d'),
	(7652, 1767455160000000, 1, 1, 0, '\x920506', NULL, NULL, '\x88051a6e2f9ecc5de08acaf7e81348ac', '\x7b22736571223a373635327d'),
	(7653, 1767455160000000, 1, 1, 0, '\x920708', NULL, NULL, '\xa1b552551eb4df83232c17411b09296d', '\x7b22736571223a373635337d'),
	(7654, 1767455220000000, 1, 1, 0, '\x92090a', NULL, NULL, '\x66751d953a495de83a6770c6938aad7b', '\x7b22736571223a373635347d'),
	(7655, 1767455220000000, 1, 1, 0, '\x92050b', NULL, NULL, '\xe1bf054efea3917da3682a3909311001', '\x7b22736571223a373635357d'),
	(7656, 1767455280000000, 1, 1, 0, '\x920c0d', NULL, NULL, '\xeeff818b91a8af32b8f405b17959951e', '\x7b22736571223a373635367d'),
	(7657, 1767455280000000, 1, 1, 0, '\x920e0f', NULL, NULL, '\x46a30eb0a00dace3ae3b9df5bf8f09b8', '\x7b22736571223a373635377d'),
	(7658, 1767455340000000, 1, 1, 0, '\x921011', NULL, NULL, '\x6f8c5e26fcbd288a9af501b42f70e0c2', '\x7b22736571223a373635387d'),
	(7659, 1767455340000000, 1, 1, 0, '\x920c12', NULL, NULL, '\x7a844f7fab1a60fe6c693590866603f0', '\x7b22736571223a373635397d'),
	(7660, 1767455400000000, 2, 2, 1, '\x921314', 7660, 'abababababababababababababababab', '\xce83079c7c84cbd24e0ab7d75dda624d', '\x7b7d'),
	(7661, 1767455400000000, 1, 1, 0, '\x921516', 7660, NULL, '\x588be72865c165fecb497a60c44c99f0', '\x7b22736571223a373636317d'),
	(7662, 1767455460000000, 1, 1, 0, '\x921718', NULL, NULL, '\x1457fb8ae2ffd0746f94c780d4fc1936', '\x7b22736571223a373636327d'),
	(7663, 1767455460000000, 1, 1, 0, '\x921419', NULL, NULL, '\xd62ed5148beb2863fe6924424fb98c99', '\x7b22736571223a373636337d'),
	(7664, 1767455520000000, 1, 1, 0, '\x921a1b', NULL, NULL, '\x71ba35207100e069ac14d975fafd3f27', '\x7b22736571223a373636347d'),
	(7665, 1767455520000000, 1, 1, 0, '\x921c1d', NULL, NULL, '\xe39094b34bb7a0a410be4e8340fcc407', '\x7b22736571223a373636357d'),
	(7666, 1767455580000000, 1, 1, 0, '\x921e1f', NULL, NULL, '\x7ab568d246e2971777cfbc9a61b96de0', '\x7b22736571223a373636367d'),
	(7667, 1767455580000000, 1, 1, 0, '\x921a20', NULL, NULL, '\xf4415a7d88498bc6b1a08d45fbf866da', '\x7b22736571223a373636377d'),
	(7668, 1767455640000000, 1, 1, 0, '\x922122', NULL, NULL, '\xcef26b73b9b847e2a05895b9c8ba7477', '\x7b22736571223a373636387d'),
	(7669, 1767455640000000, 1, 1, 0, '\x922324', NULL, NULL, '\xdf80b9f0fa56b5f571e49348e1340a28', '\x7b22736571223a373636397d'),
	(7670, 1767455700000000, 2, 2, 1, '\x922526', 7670, 'abababababababababababababababab', '\xc98ee9bcdff9206ad511f478e7f2764d', '\x7b7d'),
	(7671, 1767455700000000, 1, 1, 0, '\x922127', 7670, NULL, '\x539a26cdd1c073b64c1c36749de253f8', '\x7b22736571223a373637317d'),
	(7672, 1767455760000000, 1, 1, 0, '\x922829', NULL, NULL, '\x3284093806abb081275217d3e73daa20', '\x7b22736571223a373637327d'),
	(7673, 1767455760000000, 1, 1, 0, '\x922a2b', NULL, NULL, '\xe7ea0f37af9bce805529e5e4321adca0', '\x7b22736571223a373637337d'),
	(7674, 1767455820000000, 1, 1, 0, '\x922c2d', NULL, NULL, '\x0986aab343a454f72424fb7588f12ed5', '\x7b22736571223a373637347d'),
	(7675, 1767455820000000, 1, 1, 0, '\x92282e', NULL, NULL, '\x7b17a1c545e606efbb4c958dbf8bc961', '\x7b22736571223a373637357d'),
	(7676, 1767455880000000, 1, 1, 0, '\x922f30', NULL, NULL, '\x4dd980b8d2e06e1966bbc10eac268ee8', '\x7b22736571223a373637367d'),
	(7677, 1767455880000000, 1, 1, 0, '\x923132', NULL, NULL, '\x4fac4e87ca6bba82d057fb49a7738853', '\x7b22736571223a373637377d'),
	(7678, 1767455940000000, 1, 1, 0, '\x923334', NULL, NULL, '\x814afb53c29f806e9467e0ad20669de1', '\x7b22736571223a373637387d'),
	(7679, 1767455940000000, 1, 1, 0, '\x922f35', NULL, NULL, '\xb7c8bfb82b6aaf8f82b08783be953750', '\x7b22736571223a373637397d'),
	(7680, 1767456000000000, 2, 2, 1, '\x923c3d', 7680, 'abababababababababababababababab', '\x94e6b2c1711d5df8e002d13c8f2de3fe', '\x7b7d'),
	(7681, 1767456000000000, 1, 1, 0, '\x923e3f', 7680, NULL, '\x6b6c609d19c38f4550c1afc4f5d93e19', '\x7b22736571223a373638317d'),
	(7682, 1767456060000000, 1, 1, 0, '\x924041', NULL, NULL, '\x2e28c17070f12b97e9f3f1c6e9463f4c', '\x7b22736571223a373638327d'),
	(7683, 1767456060000000, 1, 1, 0, '\x923d42', NULL, NULL, '\x76feae1e925a77b5e87f96cd6080e63f', '\x7b22736571223a373638337d'),
	(7684, 1767456120000000, 1, 1, 0, '\x924344', NULL, NULL, '\x65a8fc82fc2267fc88deeaff6a322ec4', '\x7b22736571223a373638347d'),
	(7685, 1767456120000000, 1, 1, 0, '\x924546', NULL, NULL, '\xeb2dc9fbbd83a7a21fa6f9e0e33ca59e', '\x7b22736571223a373638357d'),
	(7686, 1767456180000000, 1, 1, 0, '\x924748', NULL, NULL, '\x4b42748375200fe73ec910897e359fd5', '\x7b22736571223a373638367d'),
	(7687, 1767456180000000, 1, 1, 0, '\x924349', NULL, NULL, '\xf827e554cfc172ebf34374798a8c070c', '\x7b22736571223a373638377d'),
	(7688, 1767456240000000, 1, 1, 0, '\x924a4b', NULL, NULL, '\x3573759148a833aa16abbc7145dd7823', '\x7b22736571223a373638387d'),
	(7689, 1767456240000000, 1, 1, 0, '\x924c4d', NULL, NULL, '\x0c3bf2cac7493db921e7192f904bfc1b', '\x7b22736571223a373638397d'),
	(7690, 1767456300000000, 2, 2, 1, '\x924e4f', 7690, 'abababababababababababababababab', '\x84c74caca9f759a1a8746ef9c32d29a8', '\x7b7d'),
	(7691, 1767456300000000, 1, 1, 0, '\x924a50', 7690, NULL, '\x3dbf56df636e249d76524d50bbd4cbb4', '\x7b22736571223a373639317d'),
	(7692, 1767456360000000, 1, 1, 0, '\x925152', NULL, NULL, '\x48c3f2b052a8e2a5b7ce211957e174f9', '\x7b22736571223a373639327d'),
	(7693, 1767456360000000, 1, 1, 0, '\x925354', NULL, NULL, '\x37c06db953ea89752bf5517e4813139c', '\x7b22736571223a373639337d'),
	(7694, 1767456420000000, 1, 1, 0, '\x925556', NULL, NULL, '\x542f20b5ceadf081a9d4d764ae0d0bb2', '\x7b22736571223a373639347d'),
	(7695, 1767456420000000, 1, 1, 0, '\x925157', NULL, NULL, '\x66915e840db5a6553961c69abf3a1e1d', '\x7b22736571223a373639357d'),
	(7696, 1767456480000000, 1, 1, 0, '\x925859', NULL, NULL, '\xa7f914774db5cc66e944298ffeea08c4', '\x7b22736571223a373639367d'),
	(7697, 1767456480000000, 1, 1, 0, '\x925a5b', NULL, NULL, '\xfab3a40dea80238c6660a10068488f47', '\x7b22736571223a373639377d'),
	(7698, 1767456540000000, 1, 1, 0, '\x925c5d', NULL, NULL, '\x4d3434c79e99d089aee57d326c3d1703', '\x7b22736571223a373639387d'),
	(7699, 1767456540000000, 1, 1, 0, '\x92585e', NULL, NULL, '\x7bdd59cd59b529fe30c91918442746cc', '\x7b22736571223a373639397d'),
	(7700, 1767456600000000, 2, 2, 1, '\x925f60', 7700, 'abababababababababababababababab', '\x9a394da00ec492560e18ff3bb35e0279', '\x7b7d');
INSERT INTO capstan_fleet_prod_018ce34fe3d5717a.log VALUES
	('fd3f474c505d45b89a66fae41fda61b4', NULL, 7700, 1767456600000000, 0, 1, 'fleet/prod', '334272683d4b43609348e1992b6a4eeb', 30010);
INSERT INTO capstan_fleet_prod_018ce34fe3d5717a.names OVERRIDING SYSTEM VALUE VALUES
	(1, 2, 'PodSeen', 1),
	(3, 0, 'pod/team-1/web-1912', 1),
	(4, 0, 'node/worker-1', 1),
	(5, 0, 'pod/team-2/web-1913', 1),
	(6, 0, 'node/worker-2', 1),
	(7, 0, 'pod/team-0/web-1913', 1),
	(8, 0, 'node/worker-3', 1),
	(9, 0, 'pod/team-1/web-1913', 1),
	(10, 0, 'node/worker-4', 1),
	(11, 0, 'node/worker-5', 1),
	(12, 0, 'pod/team-0/web-1914', 1),
	(13, 0, 'node/worker-6', 1),
	(14, 0, 'pod/team-1/web-1914', 1),
	(15, 0, 'node/worker-7', 1),
	(16, 0, 'pod/team-2/web-1914', 1),
	(17, 0, 'node/worker-8', 1),
	(18, 0, 'node/worker-9', 1),
	(21, 0, 'pod/team-2/web-1915', 1),
	(22, 0, 'node/worker-11', 1),
	(23, 0, 'pod/team-0/web-1915', 1),
	(24, 0, 'node/worker-12', 1),
	(25, 0, 'node/worker-13', 1),
	(26, 0, 'pod/team-2/web-1916', 1),
	(27, 0, 'node/worker-14', 1),
	(28, 0, 'pod/team-0/web-1916', 1),
	(29, 0, 'node/worker-15', 1),
	(30, 0, 'pod/team-1/web-1916', 1),
	(31, 0, 'node/worker-16', 1),
	(32, 0, 'node/worker-17', 1),
	(33, 0, 'pod/team-0/web-1917', 1),
	(34, 0, 'node/worker-18', 1),
	(35, 0, 'pod/team-1/web-1917', 1),
	(36, 0, 'node/worker-19', 1),
	(39, 0, 'node/worker-21', 1),
	(40, 0, 'pod/team-1/web-1918', 1),
	(41, 0, 'node/worker-22', 1),
	(42, 0, 'pod/team-2/web-1918', 1),
	(43, 0, 'node/worker-23', 1),
	(44, 0, 'pod/team-0/web-1918', 1),
	(45, 0, 'node/worker-24', 1),
	(46, 0, 'node/worker-25', 1),
	(47, 0, 'pod/team-2/web-1919', 1),
	(48, 0, 'node/worker-26', 1),
	(49, 0, 'pod/team-0/web-1919', 1),
	(50, 0, 'node/worker-27', 1),
	(51, 0, 'pod/team-1/web-1919', 1),
	(52, 0, 'node/worker-28', 1),
	(53, 0, 'node/worker-29', 1),
	(56, 1, 'node/', 1),
	(58, 1, 'pod/team-0/', 1),
	(2, 2, 'Decided', 1),
	(19, 0, 'group/pool-2', 1),
	(20, 0, 'pod/team-1/web-1915', 2),
	(37, 0, 'group/pool-5', 1),
	(38, 0, 'pod/team-2/web-1917', 1),
	(54, 1, 'pod/', 2),
	(55, 1, 'pod/team-1/', 2),
	(57, 1, 'pod/team-2/', 2),
	(59, 1, 'group/', 1),
	(60, 0, 'group/pool-1', 0),
	(61, 0, 'pod/team-0/web-1920', 0),
	(62, 0, 'pod/team-1/web-1920', 0),
	(63, 0, 'node/worker-31', 0),
	(64, 0, 'pod/team-2/web-1920', 0),
	(65, 0, 'node/worker-32', 0),
	(66, 0, 'node/worker-33', 0),
	(67, 0, 'pod/team-1/web-1921', 0),
	(68, 0, 'node/worker-34', 0),
	(69, 0, 'pod/team-2/web-1921', 0),
	(70, 0, 'node/worker-35', 0),
	(71, 0, 'pod/team-0/web-1921', 0),
	(72, 0, 'node/worker-36', 0),
	(73, 0, 'node/worker-37', 0),
	(74, 0, 'pod/team-2/web-1922', 0),
	(75, 0, 'node/worker-38', 0),
	(76, 0, 'pod/team-0/web-1922', 0),
	(77, 0, 'node/worker-39', 0),
	(78, 0, 'group/pool-4', 0),
	(79, 0, 'pod/team-1/web-1922', 0),
	(80, 0, 'node/worker-41', 0),
	(81, 0, 'pod/team-0/web-1923', 0),
	(82, 0, 'node/worker-42', 0),
	(83, 0, 'pod/team-1/web-1923', 0),
	(84, 0, 'node/worker-43', 0),
	(85, 0, 'pod/team-2/web-1923', 0),
	(86, 0, 'node/worker-44', 0),
	(87, 0, 'node/worker-45', 0),
	(88, 0, 'pod/team-1/web-1924', 0),
	(89, 0, 'node/worker-46', 0),
	(90, 0, 'pod/team-2/web-1924', 0),
	(91, 0, 'node/worker-47', 0),
	(92, 0, 'pod/team-0/web-1924', 0),
	(93, 0, 'node/worker-48', 0),
	(94, 0, 'node/worker-49', 0),
	(95, 0, 'group/pool-0', 0),
	(96, 0, 'pod/team-2/web-1925', 0);
INSERT INTO capstan_fleet_prod_018ce34fe3d5717a.postings VALUES
	(0, 0, 1, '\xfefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbffffefbefbfff'),
	(0, 0, 3, '\xe31d'),
	(0, 0, 4, '\xe31d'),
	(0, 0, 5, '\xe41de71d'),
	(0, 0, 6, '\xe41d'),
	(0, 0, 7, '\xe51d'),
	(0, 0, 8, '\xe51d'),
	(0, 0, 9, '\xe61d'),
	(0, 0, 10, '\xe61d'),
	(0, 0, 11, '\xe71d'),
	(0, 0, 12, '\xe81deb1d'),
	(0, 0, 13, '\xe81d'),
	(0, 0, 14, '\xe91d'),
	(0, 0, 15, '\xe91d'),
	(0, 0, 16, '\xea1d'),
	(0, 0, 17, '\xea1d'),
	(0, 0, 18, '\xeb1d'),
	(0, 0, 20, '\xef1d'),
	(0, 0, 21, '\xed1d'),
	(0, 0, 22, '\xed1d'),
	(0, 0, 23, '\xee1d'),
	(0, 0, 24, '\xee1d'),
	(0, 0, 25, '\xef1d'),
	(0, 0, 26, '\xf01df31d'),
	(0, 0, 27, '\xf01d'),
	(0, 0, 28, '\xf11d'),
	(0, 0, 29, '\xf11d'),
	(0, 0, 30, '\xf21d'),
	(0, 0, 31, '\xf21d'),
	(0, 0, 32, '\xf31d'),
	(0, 0, 33, '\xf41df71d'),
	(0, 0, 34, '\xf41d'),
	(0, 0, 35, '\xf51d'),
	(0, 0, 36, '\xf51d'),
	(0, 0, 39, '\xf71d'),
	(0, 0, 40, '\xf81dfb1d'),
	(0, 0, 41, '\xf81d'),
	(0, 0, 42, '\xf91d'),
	(0, 0, 43, '\xf91d'),
	(0, 0, 44, '\xfa1d'),
	(0, 0, 45, '\xfa1d'),
	(0, 0, 46, '\xfb1d'),
	(0, 0, 47, '\xfc1dff1d'),
	(0, 0, 48, '\xfc1d'),
	(0, 0, 49, '\xfd1d'),
	(0, 0, 50, '\xfd1d'),
	(0, 0, 51, '\xfe1d'),
	(0, 0, 52, '\xfe1d'),
	(0, 0, 53, '\xff1d'),
	(0, 0, 54, '\xe31de41de51de61de71de81de91dea1deb1ded1dee1def1df01df11df21df31df41df51df71df81df91dfa1dfb1dfc1dfd1dfe1dff1d'),
	(0, 0, 55, '\xe31de61de91def1df21df51df81dfb1dfe1d'),
	(0, 0, 56, '\xe31de41de51de61de71de81de91dea1deb1ded1dee1def1df01df11df21df31df41df51df71df81df91dfa1dfb1dfc1dfd1dfe1dff1d'),
	(0, 0, 57, '\xe41de71dea1ded1df01df31df91dfc1dff1d'),
	(0, 0, 58, '\xe51de81deb1dee1df11df41df71dfa1dfd1d'),
	(0, 1, 2, '\x000410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000010410400001041040000104104000'),
	(0, 1, 19, '\xec1d'),
	(0, 1, 20, '\xec1d'),
	(0, 1, 37, '\xf61d'),
	(0, 1, 38, '\xf61d'),
	(0, 1, 54, '\xec1df61d'),
	(0, 1, 55, '\xec1d'),
	(0, 1, 57, '\xf61d'),
	(0, 1, 59, '\xec1df61d');
SELECT pg_catalog.setval('capstan_fleet_prod_018ce34fe3d5717a.names_id_seq', 96, true);
ALTER TABLE ONLY capstan_fleet_prod_018ce34fe3d5717a.chains
    ADD CONSTRAINT chains_pkey PRIMARY KEY (retention);
ALTER TABLE ONLY capstan_fleet_prod_018ce34fe3d5717a.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY capstan_fleet_prod_018ce34fe3d5717a.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY capstan_fleet_prod_018ce34fe3d5717a.names
    ADD CONSTRAINT names_pkey PRIMARY KEY (id);
ALTER TABLE ONLY capstan_fleet_prod_018ce34fe3d5717a.postings
    ADD CONSTRAINT postings_pkey PRIMARY KEY (segment, retention, name);
CREATE INDEX events_by_decision ON capstan_fleet_prod_018ce34fe3d5717a.events USING btree (decision) WHERE (decision IS NOT NULL);
CREATE INDEX events_kept_long ON capstan_fleet_prod_018ce34fe3d5717a.events USING btree (seq) WHERE (retention = 1);
CREATE UNIQUE INDEX names_by_name ON capstan_fleet_prod_018ce34fe3d5717a.names USING btree (role, name);
CREATE INDEX names_unused ON capstan_fleet_prod_018ce34fe3d5717a.names USING btree (id) WHERE (uses = 0);
CREATE TRIGGER checkpoints_are_added_by_the_writer AFTER INSERT ON capstan_fleet_prod_018ce34fe3d5717a.checkpoints REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.check_added();
CREATE TRIGGER checkpoints_are_never_updated BEFORE UPDATE OR TRUNCATE ON capstan_fleet_prod_018ce34fe3d5717a.checkpoints FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.refuse();
CREATE TRIGGER events_are_added_at_the_end_by_the_writer AFTER INSERT ON capstan_fleet_prod_018ce34fe3d5717a.events REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.check_added();
CREATE TRIGGER events_are_never_updated BEFORE UPDATE OR TRUNCATE ON capstan_fleet_prod_018ce34fe3d5717a.events FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.refuse();
CREATE TRIGGER names_are_never_changed BEFORE UPDATE OF id, role, name OR TRUNCATE ON capstan_fleet_prod_018ce34fe3d5717a.names FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.refuse();
CREATE TRIGGER only_retention_deletes_events AFTER DELETE ON capstan_fleet_prod_018ce34fe3d5717a.events REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.check_dropped();
CREATE TRIGGER size_grows AFTER INSERT ON capstan_fleet_prod_018ce34fe3d5717a.checkpoints REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.count_bytes();
CREATE TRIGGER size_grows AFTER INSERT ON capstan_fleet_prod_018ce34fe3d5717a.events REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.count_bytes();
CREATE TRIGGER size_grows AFTER INSERT ON capstan_fleet_prod_018ce34fe3d5717a.names REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.count_bytes();
CREATE TRIGGER size_grows AFTER INSERT ON capstan_fleet_prod_018ce34fe3d5717a.postings REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.count_bytes();
CREATE TRIGGER size_shrinks AFTER DELETE ON capstan_fleet_prod_018ce34fe3d5717a.checkpoints REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.count_bytes();
CREATE TRIGGER size_shrinks AFTER DELETE ON capstan_fleet_prod_018ce34fe3d5717a.events REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.count_bytes();
CREATE TRIGGER size_shrinks AFTER DELETE ON capstan_fleet_prod_018ce34fe3d5717a.names REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.count_bytes();
CREATE TRIGGER size_shrinks AFTER DELETE ON capstan_fleet_prod_018ce34fe3d5717a.postings REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION capstan_fleet_prod_018ce34fe3d5717a.count_bytes();
