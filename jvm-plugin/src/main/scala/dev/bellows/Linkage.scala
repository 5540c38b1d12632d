package dev.bellows

import java.lang.reflect.Modifier
import java.net.JarURLConnection
import java.util.Collections

import scala.collection.mutable

import org.apache.xbean.asm9.{ClassReader, ClassVisitor, MethodVisitor, Opcodes, Type}

/**
 * Checks that this Spark has every class and method that the plugin calls, and no abstract method
 * that it leaves out. The JVM would notice only in the middle of some query.
 */
private[bellows] object Linkage {
  private def load(name: String) =
    Class.forName(name.replace('/', '.'), false, getClass.getClassLoader)

  def firstFault: Option[String] =
    try {
      val jar = getClass
        .getResource("Linkage.class")
        .openConnection()
        .asInstanceOf[JarURLConnection]
        .getJarFile
      val calls = mutable.LinkedHashSet.empty[(String, String)]
      val own =
        Collections.list(jar.entries).toArray(Array.empty[java.util.jar.JarEntry]).toSeq.collect {
          case entry if entry.getName.matches("(?!.*/(shaded|proto)/).*/bellows/.*\\.class") =>
            new ClassReader(jar.getInputStream(entry))
              .accept(new Calls(calls), ClassReader.SKIP_DEBUG)
            load(entry.getName.stripSuffix(".class"))
        }
      val members = mutable.Map.empty[Class[_], Set[String]]
      def has(kind: Class[_], member: String): Boolean = kind != null &&
        (members.getOrElseUpdate(kind, declared(kind))(member) || !member.startsWith("<init>") &&
          (kind.getInterfaces.exists(has(_, member)) || has(kind.getSuperclass, member)))
      val missing = calls.collectFirst {
        case (owner, member) if !has(load(owner), member) => s"$owner has no $member"
      }
      missing.orElse(
        own
          .filterNot(kind => Modifier.isAbstract(kind.getModifiers))
          .flatMap(_.getMethods)
          .collectFirst {
            case method if Modifier.isAbstract(method.getModifiers) => s"it has added $method"
          })
    } catch { case fault @ (_: LinkageError | _: ClassNotFoundException) => Some(fault.toString) }

  private def declared(kind: Class[_]): Set[String] =
    kind.getDeclaredMethods.map(own => own.getName + Type.getMethodDescriptor(own)).toSet ++
      kind.getDeclaredConstructors.map("<init>" + Type.getConstructorDescriptor(_))

  private final class Calls(found: mutable.Set[(String, String)])
      extends ClassVisitor(Opcodes.ASM9) {
    override def visitMethod(
        access: Int,
        name: String,
        types: String,
        generic: String,
        thrown: Array[String]): MethodVisitor =
      new MethodVisitor(Opcodes.ASM9) {
        override def visitMethodInsn(
            code: Int,
            owner: String,
            name: String,
            types: String,
            isInterface: Boolean): Unit =
          if (owner.startsWith("org/apache/")) found += ((owner, name + types))
      }
  }
}
