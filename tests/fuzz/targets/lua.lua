-- Each argument is a kind and a payload. Kind 0 starts a call, and the others are its arguments.
local functions = {
  cjson.decode, cjson.encode, cjson.encode_sparse_array, cjson.encode_max_depth,
  cjson.decode_max_depth, cjson.encode_number_precision, cjson.encode_keep_buffer,
  cjson.encode_invalid_numbers, cjson.decode_invalid_numbers, cjson.decode_array_with_array_mt,
  cmsgpack.pack, cmsgpack.unpack, cmsgpack.unpack_one, cmsgpack.unpack_limit,
  struct.pack, struct.unpack, struct.size,
  bit.tobit, bit.tohex, bit.bnot, bit.band, bit.bor, bit.bxor, bit.lshift, bit.rshift,
  bit.arshift, bit.rol, bit.ror, bit.bswap,
}
local readers = { tostring, tostring, tonumber, cjson.decode, cmsgpack.unpack }

local function same(a, b)
  if type(a) ~= 'table' or type(b) ~= 'table' then return a == b or (a ~= a and b ~= b) end
  for key, value in pairs(a) do if not same(value, b[key]) then return false end end
  for key in pairs(b) do if a[key] == nil then return false end end
  return true
end

-- Whether MessagePack keeps the value: it drops deep tables, and has no null but nil.
local function packable(value, depth)
  if type(value) ~= 'table' then return type(value) ~= 'userdata' end
  for key, inner in pairs(value) do
    if depth == 8 or type(key) == 'table' or not packable(inner, depth + 1) then return false end
  end
  return true
end

local result, call, arguments, count = nil, cjson.decode, {}, 0
local function finish()
  result = select(2, pcall(call, unpack(arguments, 1, count)))
  arguments, count = {}, 0
end

for at = 1, #ARGV do
  local kind, payload = (ARGV[at]:byte(1) or 1) % (#readers + 1), ARGV[at]:sub(2)
  if kind == 0 then
    finish()
    call = functions[(payload:byte(1) or 0) % #functions + 1]
  else
    local read, value = pcall(readers[kind], payload)
    if read and packable(value, 0) and not same(value, cmsgpack.unpack(cmsgpack.pack(value))) then
      return { err = 'MISMATCH after cmsgpack.pack and unpack' }
    end
    count = count + 1
    arguments[count] = value
  end
end
finish()
return { result }
