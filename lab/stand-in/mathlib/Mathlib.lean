import Lean

/-! Stands for Mathlib: prebuilt, imported by every problem, and bulky enough to size. -/

open Lean in
run_cmd Elab.Command.liftCoreM do
  let mebibyte := (List.range 20).foldl (fun text _ => text ++ text) "."
  for index in List.range 64 do
    let text := mkStrLit (toString index ++ mebibyte)
    let name := Name.mkSimple s!"filler_{index}"
    let type ← Meta.MetaM.run' (Meta.mkEq text text)
    let value ← Meta.MetaM.run' (Meta.mkEqRefl text)
    addDecl (.thmDecl { name, levelParams := [], type, value })
